"""Priors on the heterogeneity between trials, for MPL and posteriors, and on a posterior's interactions."""

from metamob_bayes.priors.base import Prior
from metamob_bayes.priors.covariance import InverseWishart, Separate, Wishart
from metamob_bayes.priors.custom import Custom
from metamob_bayes.priors.preset_files import load, presets
from metamob_bayes.priors.shrinkage import Horseshoe, Laplace
from metamob_bayes.priors.spread import Gamma, HalfCauchy, HalfNormal, InverseGamma, LogNormal, LogStudentT

__all__ = [
    "Custom",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "Horseshoe",
    "InverseGamma",
    "InverseWishart",
    "Laplace",
    "LogNormal",
    "LogStudentT",
    "Prior",
    "Separate",
    "Wishart",
    "load",
    "presets",
]
