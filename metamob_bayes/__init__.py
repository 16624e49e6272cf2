"""Learn who benefits from a treatment, from the participant data of a few randomized trials."""

from metamob_bayes import (
    priors,
    report,  # noqa: F401  It registers the summaries and plots.
)
from metamob_bayes.data import IPD, Imputations, read_ipd
from metamob_bayes.errors import FitError, InputError, MetamobError
from metamob_bayes.families import NodeModel
from metamob_bayes.models.effect import effect_model
from metamob_bayes.models.forests.dependence import PartialDependence
from metamob_bayes.models.forests.forest import forest
from metamob_bayes.models.forests.result import Forest
from metamob_bayes.models.imputation.impute import impute
from metamob_bayes.models.metamob import metamob
from metamob_bayes.models.mixed import MixedModel
from metamob_bayes.models.mixed_model import mixed_model
from metamob_bayes.models.posterior.result import Posterior
from metamob_bayes.models.posterior.sampling import posterior
from metamob_bayes.models.risk import RiskModel, risk_model
from metamob_bayes.models.tree import Tree
from metamob_bayes.workflows.analysis.result import Analysis
from metamob_bayes.workflows.analysis.steps import analyze
from metamob_bayes.workflows.few_trials.comparison import Comparison, compare
from metamob_bayes.workflows.few_trials.profile import TauProfile, tau_profile
from metamob_bayes.workflows.few_trials.sensitivity import Sensitivity, prior_sensitivity
from metamob_bayes.workflows.few_trials.trial_effects import TrialEffects, trial_effects
from metamob_bayes.workflows.reestimation import Reestimate, reestimate
from metamob_bayes.workflows.saving.files import load, save
from metamob_bayes.workflows.screening.chain import ScreenedTree, Screening, screen, screened_tree
from metamob_bayes.workflows.screening.interaction_table import Interactions
from metamob_bayes.workflows.screening.interactions import moderators
from metamob_bayes.workflows.screening.stability import Stability, stability
from metamob_bayes.workflows.simulation import simulate
from metamob_bayes.workflows.study.result import Study
from metamob_bayes.workflows.study.running import simulation_study
from metamob_bayes.workflows.validation.optimism import Bootstrap, bootstrap
from metamob_bayes.workflows.validation.performance import Performance, performance
from metamob_bayes.workflows.validation.rules import TreatmentRule, treatment_rule
from metamob_bayes.workflows.validation.thresholds import reliable_change
from metamob_bayes.workflows.validation.transport import LeaveOneTrialOut, leave_one_trial_out

__all__ = [
    "IPD",
    "Analysis",
    "Bootstrap",
    "Comparison",
    "FitError",
    "Forest",
    "Imputations",
    "InputError",
    "Interactions",
    "LeaveOneTrialOut",
    "MetamobError",
    "MixedModel",
    "NodeModel",
    "PartialDependence",
    "Performance",
    "Posterior",
    "Reestimate",
    "RiskModel",
    "ScreenedTree",
    "Screening",
    "Sensitivity",
    "Stability",
    "Study",
    "TauProfile",
    "TreatmentRule",
    "Tree",
    "TrialEffects",
    "analyze",
    "bootstrap",
    "compare",
    "effect_model",
    "forest",
    "impute",
    "leave_one_trial_out",
    "load",
    "metamob",
    "mixed_model",
    "moderators",
    "performance",
    "posterior",
    "prior_sensitivity",
    "priors",
    "read_ipd",
    "reestimate",
    "reliable_change",
    "risk_model",
    "save",
    "screen",
    "screened_tree",
    "simulate",
    "simulation_study",
    "stability",
    "tau_profile",
    "treatment_rule",
    "trial_effects",
]
