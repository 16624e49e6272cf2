"""Tables for judging imputations. They count rows without weights, and hold no single person's values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from metamob_bayes.data.coding import Coding, learn_coding
from metamob_bayes.data.columns import Codes, Floats, listing
from metamob_bayes.data.labels import cells_of, label_of
from metamob_bayes.data.sample import rows_without_design
from metamob_bayes.data.summaries import spread_by_trial
from metamob_bayes.errors import InputError

if TYPE_CHECKING:
    from metamob_bayes.data.imputations import Imputations

SLOW_MIXING = 1.2
"""An R-hat past this. Chains this short reach it when successive cycles correlate by about 0.6."""
_WARM_UP, _LEAST_DRAWS = 0.2, 4
_BINS = 20


class _Column(NamedTuple):
    coding: Coding
    observed: Floats  # over all rows, NaN in the holes
    rows: Codes
    imputed: Floats  # [imputations, rows]


def _column(imputations: Imputations, name: str) -> _Column:
    if name not in imputations._filled:
        known = listing(list(imputations._filled)) or "no column"
        raise InputError(f"Column {name!r} has no imputed values. They are in {known}.")
    filled = imputations._filled[name]
    coding, observed = learn_coding(name, filled.completed(0))
    observed[filled.rows] = np.nan
    imputed = coding.encode(pd.DataFrame({name: filled.cells}))
    return _Column(coding, observed, filled.rows, imputed.reshape(len(imputations), -1))


def missing_by_trial(imputations: Imputations) -> pd.DataFrame:
    coded, roles = imputations.incomplete._coded, imputations.roles
    named = coded.trial.codes >= 0
    trial, shares = coded.trial.codes[named], {}
    for name in filter(None, (roles.outcome, roles.event, *imputations.columns)):
        column = coded.frame[name]
        missing = column.isna().to_numpy()
        if column.dtype.kind not in "biuf":
            cells = cells_of(column)
            missing = missing | cells.rows_where([label_of(value) == "" for value in cells.values])
        shares[name] = np.bincount(trial, missing[named]) / np.bincount(trial)
    return pd.DataFrame(shares, index=pd.Index(coded.trial.levels, name="trial"))


def rows_not_imputed(imputations: Imputations) -> dict[str, int]:
    """Rows that no fit can use, by the column that rules them out."""
    completed = imputations[0]
    coded, roles = completed._coded, completed.roles
    masks = rows_without_design(coded, roles)
    if roles.event is not None and coded.outcome.event is not None:
        masks |= {roles.outcome: np.isnan(coded.outcome.values), roles.event: np.isnan(coded.outcome.event)}
    return {name: int(rows.sum()) for name, rows in masks.items() if rows.any()}


def trace_table(traces: Mapping[str, Floats], m: int, cycles: int) -> pd.DataFrame:
    index = pd.MultiIndex.from_product(
        [list(traces), range(m), range(1, cycles + 1)], names=["column", "imputation", "cycle"]
    )
    return pd.DataFrame(np.array(list(traces.values())).reshape(-1, 2), index=index, columns=["mean", "sd"])


def r_hats(traces: Mapping[str, Floats]) -> pd.Series:
    found = {name: max(_r_hat(trace[..., 0]), _r_hat(trace[..., 1])) for name, trace in traces.items()}
    return pd.Series(found, dtype=float, name="r_hat").rename_axis("column")


def highest_r_hat(m: int, cycles: int) -> float:
    """`SLOW_MIXING`, and a margin for chance that follows the degrees of freedom of the variance within chains."""
    draws = cycles - int(_WARM_UP * cycles)
    return SLOW_MIXING + 10 / ((m - 1) * (draws - 1))


def _r_hat(trace: Floats) -> float:
    """Gelman and Rubin's, with one more variance for the drift that all chains share."""
    kept = trace[:, int(_WARM_UP * trace.shape[1]) :]
    draws = kept.shape[1]
    if draws < _LEAST_DRAWS:
        return np.nan
    if np.ptp(kept) <= 1e-12 * np.abs(kept).max():
        return 1.0
    drift = kept.mean(axis=0)
    noise = ((kept - drift).var(axis=1, ddof=1)).mean() * len(kept) / (len(kept) - 1)
    total = (
        noise * (draws - 1) / draws + kept.mean(axis=1).var(ddof=1) + max(drift.var() - noise / len(kept), 0)
    )
    return float(np.sqrt(total / noise)) if noise > 0 else np.inf


def distribution(imputations: Imputations, name: str) -> pd.DataFrame:
    coding, observed, _, imputed = _column(imputations, name)
    parts = {"observed": observed[~np.isnan(observed)], "imputed": imputed.ravel()}
    values = np.unique(np.concatenate(list(parts.values())))
    index: pd.Index
    if coding.kind != "numeric" or (len(values) <= _BINS and np.all(values == np.round(values))):
        index = pd.Index([coding.levels[int(v)] if coding.levels else label_of(v) for v in values], name=name)
        edges = np.append(values, values[-1] + 1)
    else:
        edges = _round_edges(values)
        index = pd.IntervalIndex.from_breaks(edges, closed="left", name=name)
    return pd.DataFrame({key: np.histogram(v, edges)[0] / max(len(v), 1) for key, v in parts.items()}, index)


def _round_edges(values: Floats) -> Floats:
    rough = (np.ptp(values) or 1.0) / _BINS
    digits = int(np.floor(np.log10(rough)))
    width = next(step * 10.0**digits for step in (1, 2, 5, 10) if step * 10.0**digits >= rough)
    return np.round(np.arange(values[0] // width, values[-1] // width + 2) * width, -digits)


def missing_information(imputations: Imputations) -> pd.DataFrame:
    trial, rows = imputations.incomplete._coded.trial.codes, {}
    for name in imputations._filled:
        try:
            coding, observed, holes, imputed = _column(imputations, name)
        except InputError:
            continue  # Imputed elsewhere, and without a mean: dates, or free text.
        if coding.kind == "numeric":
            rows[name] = _information(observed, holes, imputed, trial)
        # The first of two labels only mirrors the second.
        for code in range(len(coding.levels) == 2, len(coding.levels)):
            marked = np.where(np.isnan(observed), np.nan, observed == code)
            rows[f"{name}[{coding.levels[code]}]"] = _information(
                marked, holes, 1.0 * (imputed == code), trial
            )
    columns = ["missing", "observed_mean", "imputed_mean", "mean", "se", "fmi"]
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="column"), columns, dtype=float)


def _information(observed: Floats, holes: Codes, imputed: Floats, trial: Codes) -> tuple[float, ...]:
    """Rubin's rules for a mean over all people, sampled trial by trial."""
    seen, (m, count) = ~np.isnan(observed), imputed.shape
    trials, people = int(trial.max()) + 2, seen.sum() + count
    known = spread_by_trial(observed, trial + 1, trials)
    centre, group = np.nan_to_num(known.mean), trial[holes] + 1
    size, deviation = known.count + np.bincount(group, minlength=trials), imputed - centre[group]
    shifts = np.array([np.bincount(group, row, trials) for row in deviation])
    squares = np.nansum(known.sd**2 * (known.count - 1)) + (deviation**2).sum(1)
    squares -= (shifts**2 / np.maximum(size, 1)).sum(1)
    within = max(squares.mean(), 0) / max(people - np.count_nonzero(size), 1) / people
    means = (observed[seen].sum() + imputed.sum(1)) / people
    between = (1 + 1 / m) * (means - means[0]).var(ddof=1)
    share = between / (within + between) if between > 0 else 0.0
    fmi = share + (1 - share) * 2 * share**2 / (m - 1 + 3 * share**2)
    observed_mean = observed[seen].mean() if seen.any() else np.nan
    return count / people, observed_mean, imputed.mean(), means.mean(), np.sqrt(within + between), fmi
