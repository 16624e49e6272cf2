"""Public names."""

from metamob_bayes.workflows.saving.files import load, save

__all__ = ["load", "save"]
