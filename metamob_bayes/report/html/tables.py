"""An analysis's tables, at full precision. None has a row for a participant."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from metamob_bayes.data.audit import Audit
from metamob_bayes.workflows.analysis.result import Analysis
from metamob_bayes.workflows.few_trials.comparison import side_by_side

FEWEST_FOR_A_MEAN = 3
"""The mean and SD of fewer people would give their outcomes away."""


def trial_table(audit: Audit) -> pd.DataFrame:
    trials = audit.trials.copy()
    few = trials["rows"] - trials["missing_outcome"] < FEWEST_FOR_A_MEAN
    for name in trials.columns.intersection(["outcome_mean", "outcome_sd"]):
        trials[name] = trials[name].mask(few)
    return trials


def _flags(audit: Audit) -> pd.DataFrame:
    rows = [(flag.kind, flag.column, flag.message) for flag in audit.flags]
    return pd.DataFrame(rows, columns=["kind", "column", "message"]).set_index("kind")


def _coefficients(fit: Any) -> pd.DataFrame:
    return fit.coefficients.rename_axis("term")


def _bootstrap(result: Any) -> pd.DataFrame:
    return result.performance.join(result.intervals[["lower", "upper"]]).rename_axis("measure")


TABLES: dict[str, tuple[str, Callable[[Any], pd.DataFrame]]] = {
    "audit_trials": ("audit", trial_table),
    "audit_flags": ("audit", _flags),
    "audit_missing": ("audit", lambda audit: audit.missing),
    "audit_balance": ("audit", lambda audit: audit.balance),
    "missing_information": ("imputations", lambda imputed: imputed.missing_information),
    "trial_effects": ("trial_effects", lambda effects: effects.table),
    "pooled_effects": ("trial_effects", lambda effects: effects.pooled),
    "interactions": ("interactions", lambda found: found.table),
    "screening": ("screening", lambda screening: screening.table),
    "subgroups": ("tree", lambda tree: tree.subgroups.rename_axis("subgroup")),
    "splits": ("tree", lambda tree: tree.splits.rename_axis("split")),
    "stability": ("stability", lambda found: found.variables),
    "effect_model": ("effect_model", _coefficients),
    "risk_score": ("risk_model", lambda fit: _coefficients(fit.first_stage)),
    "risk_model": ("risk_model", _coefficients),
    "risk_strata": ("risk_strata", lambda strata: strata),
    "effect_posterior": ("effect_posterior", _coefficients),
    "benefit": ("benefit", lambda bands: bands),
    "effect_bootstrap": ("effect_bootstrap", _bootstrap),
    "risk_bootstrap": ("risk_bootstrap", _bootstrap),
    "held_out_trials": ("held_out", lambda found: found.performance),
    "held_out_pooled": ("held_out", lambda found: found.pooled.rename_axis("measure")),
    "rule": ("rule", lambda rule: rule.effects),
    "rule_curve": ("rule", lambda rule: rule.curve),
}
"""By file name: the step, and how its result gives the table."""
AVERAGE = "average_effect"


def tables_of(analysis: Analysis) -> dict[str, pd.DataFrame]:
    fits = {"mpl": analysis.average, "reml": analysis.average_reml, "posterior": analysis.posterior}
    fits["common"] = analysis.average_common
    tables = {}
    if analysis.average is not None:
        tables[AVERAGE] = side_by_side({name: fit for name, fit in fits.items() if fit is not None})
    for name, (step, table_of) in TABLES.items():
        if (result := getattr(analysis, step)) is not None:
            tables[name] = table_of(result)
    return tables
