"""What can be said of a candidate moderator before any model is fitted."""

from collections.abc import Sequence

import numpy as np

from metamob_bayes.data import Sample
from metamob_bayes.data.columns import as_names
from metamob_bayes.errors import InputError

TRIAL_LEVEL = "it is constant within every trial, so its effect cannot be told from the trials'"
MAX_LEVELS = 64


def candidate_names(columns: Sequence[str], argument: str) -> list[str]:
    names = as_names(columns)
    if not names:
        raise InputError(f"There are no columns to examine. Name at least one with {argument}=.")
    return names


def why_uninformative(sample: Sample, name: str) -> str | None:
    """Why comparisons within trials can say nothing of a column, if that is so."""
    observed = ~np.isnan(sample.values[name])
    values, trial = sample.values[name][observed], sample.trial[observed]
    if not observed.any():
        return "it has no values"
    if values.min() == values.max():
        return "it is constant"
    one_of_trial = np.zeros(len(sample.trials.levels))
    one_of_trial[trial] = values
    return TRIAL_LEVEL if (values == one_of_trial[trial]).all() else None


def why_unusable(sample: Sample, name: str) -> str | None:
    """The same, for a column that must also have few enough labels."""
    if reason := why_uninformative(sample, name):
        return reason
    coding = sample.codings[name]
    if coding.kind == "categorical" and len(coding.levels) > MAX_LEVELS:
        raise InputError(
            f"Column {name!r} has {len(coding.levels):,} labels, and a candidate moderator may have "
            f"{MAX_LEVELS}. Merge some, or leave the column out."
        )
    return None


def trials_without(sample: Sample, name: str) -> tuple[str, ...]:
    recorded = np.bincount(sample.trial, ~np.isnan(sample.values[name]))
    return tuple(sample.trials.levels[trial] for trial in np.flatnonzero(recorded == 0))
