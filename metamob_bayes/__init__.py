"""Learn who benefits from a treatment, from the participant data of a few randomized trials."""

from metamob_bayes import priors
from metamob_bayes._analysis import *  # noqa: F403
from metamob_bayes._few_trials import *  # noqa: F403
from metamob_bayes._imputation import *  # noqa: F403
from metamob_bayes._pooling import *  # noqa: F403
from metamob_bayes._saving import *  # noqa: F403
from metamob_bayes._validation import *  # noqa: F403
from metamob_bayes.data import IPD, read_ipd
from metamob_bayes.errors import FitError, InputError, MetamobError
from metamob_bayes.families import NodeModel
from metamob_bayes.models.effect import effect_model
from metamob_bayes.models.metamob import metamob
from metamob_bayes.models.mixed import MixedModel, mixed_model
from metamob_bayes.models.posterior.result import Posterior
from metamob_bayes.models.posterior.sampling import posterior
from metamob_bayes.models.risk import RiskModel, risk_model
from metamob_bayes.models.tree import Tree
from metamob_bayes.report import (  # noqa: F401
    equation,
    model_text,
    plots,
    posterior_plot,
    posterior_text,
    reestimate_report,
    tree_text,
)
from metamob_bayes.workflows.reestimation import Reestimate, reestimate
from metamob_bayes.workflows.simulation import simulate

__all__ = [
    "IPD",
    "FitError",
    "InputError",
    "MetamobError",
    "MixedModel",
    "NodeModel",
    "Posterior",
    "Reestimate",
    "RiskModel",
    "Tree",
    "effect_model",
    "metamob",
    "mixed_model",
    "posterior",
    "priors",
    "read_ipd",
    "reestimate",
    "risk_model",
    "simulate",
]
