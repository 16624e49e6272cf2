"""Public names."""

from metamob_bayes.data import Imputations
from metamob_bayes.models.imputation.impute import impute
from metamob_bayes.report import imputation_plots, imputation_text  # noqa: F401  They register themselves.

__all__ = ["Imputations", "impute"]
