"""Saved models. docs/saving.md defines the format, and what it has ever held must stay readable."""
