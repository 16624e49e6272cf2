"""Public names."""

from metamob_bayes.report import comparison_report, prior_plots, prior_text, trial_report  # noqa: F401
from metamob_bayes.workflows.few_trials.comparison import Comparison, compare
from metamob_bayes.workflows.few_trials.profile import TauProfile, tau_profile
from metamob_bayes.workflows.few_trials.sensitivity import Sensitivity, prior_sensitivity
from metamob_bayes.workflows.few_trials.trial_effects import TrialEffects, trial_effects

__all__ = [
    "Comparison",
    "Sensitivity",
    "TauProfile",
    "TrialEffects",
    "compare",
    "prior_sensitivity",
    "tau_profile",
    "trial_effects",
]
