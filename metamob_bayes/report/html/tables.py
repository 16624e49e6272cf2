"""An analysis's tables, at full precision. None has a row for a participant."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.data.audit import Audit
from metamob_bayes.data.privacy import blanked, too_few
from metamob_bayes.models.eligibility import scorable
from metamob_bayes.workflows.analysis.result import Analysis
from metamob_bayes.workflows.few_trials.comparison import side_by_side
from metamob_bayes.workflows.few_trials.own_effects import WITHHELD
from metamob_bayes.workflows.saving.equations import Withheld


def for_sharing(analysis: Analysis) -> Analysis:
    """Without the figures of the trials that its saved models withhold, or that have too few observed outcomes."""
    audit, effects, held_out = analysis.audit, analysis.trial_effects, analysis.held_out
    table = analysis.ipd._coded
    rows, levels = scorable(table), table.trial.levels
    observed = np.bincount(table.trial.codes[rows], table.weight[rows], len(levels)).astype(float)
    fit = analysis.average or analysis.effect_model or analysis.risk_model or analysis.tree
    saved = np.isin(levels, Withheld.of(fit).names if fit else [])
    trials = set(itertools.compress(levels, too_few(observed, saved)))
    if audit is not None:
        audit = replace(audit, trials=blanked(audit.trials, trials))
    if effects is not None:
        effects = replace(effects, _table=blanked(effects.table, trials).fillna({"note": WITHHELD}))
    if held_out is not None:
        by_trial = held_out._trials._replace(performance=blanked(held_out.performance, trials))
        held_out = replace(held_out, _trials=by_trial)
    return replace(analysis, audit=audit, trial_effects=effects, held_out=held_out)


def _flags(audit: Audit) -> pd.DataFrame:
    rows = [(flag.kind, flag.column, flag.message) for flag in audit.flags]
    return pd.DataFrame(rows, columns=["kind", "column", "message"]).set_index("kind")


def _coefficients(fit: Any) -> pd.DataFrame:
    return fit.coefficients.rename_axis("term")


def _bootstrap(result: Any) -> pd.DataFrame:
    return result.performance.join(result.intervals[["lower", "upper"]]).rename_axis("measure")


TABLES: dict[str, tuple[str, Callable[[Any], pd.DataFrame]]] = {
    "audit_trials": ("audit", lambda audit: audit.trials),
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
    analysis = for_sharing(analysis)
    fits = {"mpl": analysis.average, "reml": analysis.average_reml, "posterior": analysis.posterior}
    fits["common"] = analysis.average_common
    tables = {}
    if analysis.average is not None:
        tables[AVERAGE] = side_by_side({name: fit for name, fit in fits.items() if fit is not None})
    for name, (step, table_of) in TABLES.items():
        if (result := getattr(analysis, step)) is not None:
            tables[name] = table_of(result)
    return tables
