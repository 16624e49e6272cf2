"""Public names."""

from metamob_bayes.data import Imputations

__all__ = ["Imputations"]
