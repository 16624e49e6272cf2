"""Public names."""

from metamob_bayes.report import validation_plots, validation_text  # noqa: F401  They register themselves.
from metamob_bayes.workflows.validation.optimism import Bootstrap, bootstrap
from metamob_bayes.workflows.validation.performance import Performance, performance
from metamob_bayes.workflows.validation.rules import TreatmentRule, treatment_rule
from metamob_bayes.workflows.validation.thresholds import reliable_change
from metamob_bayes.workflows.validation.transport import LeaveOneTrialOut, leave_one_trial_out

__all__ = [
    "Bootstrap",
    "LeaveOneTrialOut",
    "Performance",
    "TreatmentRule",
    "bootstrap",
    "leave_one_trial_out",
    "performance",
    "reliable_change",
    "treatment_rule",
]
