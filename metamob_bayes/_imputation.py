"""Public names."""

from metamob_bayes.data import Imputations
from metamob_bayes.models.imputation.impute import impute

__all__ = ["Imputations", "impute"]
