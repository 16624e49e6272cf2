"""The speed of every public function and command, beside its fastest peer."""
