"""The result of `analyze`."""

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from metamob_bayes.data import IPD, Imputations
from metamob_bayes.data.audit import Audit
from metamob_bayes.display import Displayed
from metamob_bayes.models.mixed import MixedModel
from metamob_bayes.models.posterior.result import Posterior
from metamob_bayes.models.risk import RiskModel
from metamob_bayes.models.tree import Tree
from metamob_bayes.workflows.analysis.settings import Plan, Settings
from metamob_bayes.workflows.few_trials.trial_effects import TrialEffects
from metamob_bayes.workflows.screening.chain import Screening
from metamob_bayes.workflows.screening.interaction_table import Interactions
from metamob_bayes.workflows.screening.stability import Stability
from metamob_bayes.workflows.validation.optimism import Bootstrap
from metamob_bayes.workflows.validation.rules import TreatmentRule
from metamob_bayes.workflows.validation.transport import LeaveOneTrialOut

STEPS = {
    "audit": "Audit",
    "imputations": "Imputation",
    "average": "Average effect",
    "average_reml": "Average effect by REML",
    "average_common": "Average effect in these trials",
    "trial_effects": "Effects by trial",
    "interactions": "Interactions, one at a time",
    "screening": "Screening by a forest",
    "tree": "Subgroup tree",
    "stability": "Stability of the tree",
    "effect_model": "Effect model",
    "risk_model": "Risk model",
    "risk_strata": "Effects by risk score",
    "posterior": "Posterior of the average effect",
    "effect_posterior": "Posterior of the effect model",
    "benefit": "Probabilities of benefit",
    "effect_bootstrap": "Bootstrap of the effect model",
    "risk_bootstrap": "Bootstrap of the risk model",
    "held_out": "Leaving each trial out",
    "rule": "Treatment rule",
}
"""In order, by the attribute that holds each one's result."""


@functools.singledispatch
def write_report(analysis: object, folder: str | os.PathLike[str], overwrite: bool) -> Path:
    """The report layer registers this, since it comes after this one."""
    raise NotImplementedError


@dataclass(frozen=True, repr=False, eq=False)
class Analysis(Displayed):
    """A result for each step. That of a step which did not run is None, and `not_run` has the reason."""

    ipd: IPD
    _plan: Plan
    not_run: Mapping[str, str]
    """By attribute."""
    failed: tuple[str, ...]
    """Those of them that were tried, and could not be done on these data."""
    warnings: Mapping[str, tuple[str, ...]]
    audit: Audit | None
    imputations: Imputations | None
    average: MixedModel | None
    average_reml: MixedModel | None
    average_common: MixedModel | None
    trial_effects: TrialEffects | None
    interactions: Interactions | None
    screening: Screening | None
    tree: Tree | None
    stability: Stability | None
    effect_model: MixedModel | None
    risk_model: RiskModel | None
    risk_strata: pd.DataFrame | None
    posterior: Posterior | None
    effect_posterior: Posterior | None
    benefit: pd.DataFrame | None
    """The share of the people in each band of their probability of benefit."""
    effect_bootstrap: Bootstrap | None
    risk_bootstrap: Bootstrap | None
    held_out: LeaveOneTrialOut | None
    rule: TreatmentRule | None

    @property
    def settings(self) -> Settings:
        return self._plan.settings

    def write(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write report.html, tables/ and models/ into a folder, all or nothing. Returns the report's path."""
        return write_report(self, folder, overwrite)
