"""What the trials say one by one, and how much they differ."""
