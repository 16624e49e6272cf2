"""Signs that pooled trials were not coded alike, or cannot all contribute."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from metamob_bayes.data.coding import Coding
from metamob_bayes.data.columns import Codes, Floats, Mask, listing
from metamob_bayes.data.labels import cells_of, label_of, number_in
from metamob_bayes.data.summaries import Spread
from metamob_bayes.errors import InputError

_ENOUGH_ROWS = 10
_MANY_TRIALS = 4
_OUTCOME_SD_RATIO = 3.0
_COVARIATE_SD_RATIO = 5.0
_MEANS_APART_IN_SDS = 4.0
# Below the 2.2 pounds in a kilogram.
_UNIT_RATIO = 1.8
# High, since an audit makes hundreds of comparisons.
_IMBALANCE_Z = 4.0
_MISSING_CODES = np.array(
    [
        *(-99999, -9999, -9998, -8888, -7777, -999, -998, -997, -888, -777, -99, -98, -97, -88, -77),
        *(-9, -8, -7, -1, 9, 77, 88, 97, 98, 99, 99.9, 777, 888, 997, 998, 999, 999.9),
        *(7777, 8888, 9997, 9998, 9999, 99999, 999999),
    ]
)
_PLAIN_CODES = frozenset(code for code in _MISSING_CODES.tolist() if abs(code) >= 99)
"""Smaller ones, such as 9 and -1, are too often real to be refused."""


@dataclass(frozen=True)
class Flag:
    """One finding of an audit."""

    kind: str
    column: str
    trials: tuple[str, ...]
    message: str


def flag_trials(kind: str, column: str, trials: tuple[str, ...], where: Mask, finding: str) -> Iterator[Flag]:
    names = tuple(trials[position] for position in np.flatnonzero(where))
    if names:
        yield Flag(kind, column, names, f"Trial{'s' * (len(names) > 1)} {listing(names)}: {finding}")


def flag_imbalance(column: str, trials: tuple[str, ...], z: Floats) -> Iterator[Flag]:
    finding = (
        f"the arms differ in {column!r} by more than chance allows. "
        "If it was measured after randomization, do not use it as a moderator."
    )
    return flag_trials("imbalance", column, trials, np.abs(z) > _IMBALANCE_Z, finding)


def flag_outcome_sd(column: str, trials: tuple[str, ...], spread: Spread) -> Iterator[Flag]:
    advice = 'Check that the trials use the same scale; if they do, fit with residual="by-trial".'
    return _flag_ratio("outcome-sd", column, trials, spread, _OUTCOME_SD_RATIO, advice)


def flag_scale(column: str, trials: tuple[str, ...], spread: Spread) -> Iterator[Flag]:
    advice = "Check that the trials use the same units."
    by_sd = list(_flag_ratio("scale", column, trials, spread, _COVARIATE_SD_RATIO, advice))
    return iter(by_sd) if by_sd else flag_location(column, trials, spread)


def flag_location(column: str, trials: tuple[str, ...], spread: Spread) -> Iterator[Flag]:
    judged = (spread.count >= _ENOUGH_ROWS) & (spread.sd > 0)
    if judged.sum() < 2:
        return
    means = np.where(judged, spread.mean, np.nan)
    low, high = int(np.nanargmin(means)), int(np.nanargmax(means))
    # One noisy trial can have a distant mean by chance.
    by_chance = 3 * np.sqrt(sum(spread.sd[end] ** 2 / spread.count[end] for end in (low, high)))
    apart, sd = means[high] - means[low], spread.sd
    # A change of units multiplies the mean and the SD alike.
    rescaled = (
        spread.lowest[low] > 0
        and means[high] > _UNIT_RATIO * means[low]
        and 0.5 < (sd[high] / means[high]) / (sd[low] / means[low]) < 2
        and apart > sd[high] + by_chance
        and all(sd[end] < means[end] / 3 for end in (low, high))  # unlike scores that start at 0
    )
    if rescaled or apart > _MEANS_APART_IN_SDS * np.median(sd[judged]) + by_chance:
        yield Flag(
            "scale",
            column,
            (trials[low], trials[high]),
            f"The mean of {column!r} is {means[low]:.4g} in trial {trials[low]!r} but {means[high]:.4g} in "
            f"{trials[high]!r}. Check that the trials use the same units.",
        )


def _flag_ratio(
    kind: str, column: str, trials: tuple[str, ...], spread: Spread, ratio: float, advice: str
) -> Iterator[Flag]:
    judged = (spread.count >= _ENOUGH_ROWS) & (spread.sd > 0)
    if judged.sum() < 2:
        return
    sd = np.where(judged, spread.sd, np.nan)
    # Two standard errors of a log SD, so that small centres are not flagged by chance.
    margin = np.exp(np.sqrt(2 / np.maximum(spread.count - 1, 1)))
    low, high = int(np.nanargmin(sd * margin)), int(np.nanargmax(sd / margin))
    if sd[high] / margin[high] > ratio * sd[low] * margin[low]:
        yield Flag(
            kind,
            column,
            (trials[low], trials[high]),
            f"The SD of {column!r} is {sd[low]:.3g} in trial {trials[low]!r} but {sd[high]:.3g} in "
            f"{trials[high]!r}. {advice}",
        )


def flag_two_codes(column: str, trials: tuple[str, ...], spread: Spread) -> Iterator[Flag]:
    """0/1 in some trials and 1/2 in others."""
    judged = spread.count >= _ENOUGH_ROWS
    low, high = (judged & (spread.lowest == start) & (spread.highest == start + 1) for start in (0, 1))
    if low.any() and high.any() and not np.any(judged & (spread.highest - spread.lowest > 1)):
        one, other = trials[low.argmax()], trials[high.argmax()]
        message = (
            f"{column!r} is 0 or 1 in trial {one!r} but 1 or 2 in {other!r}. Check that they code it alike."
        )
        yield Flag("scale", column, (one, other), message)


def flag_labels(coding: Coding, trials: tuple[str, ...], values: Floats, trial: Codes) -> Iterator[Flag]:
    """Two trials that each use several labels, and share none, as with M/F and male/female."""
    observed, levels = ~np.isnan(values), len(coding.levels)
    cells = trial[observed] * levels + values[observed].astype(np.intp)
    counts = np.bincount(cells, minlength=len(trials) * levels).reshape(len(trials), levels)
    # Among a few people, or with rare labels, that happens by chance.
    judged = np.flatnonzero(np.count_nonzero(counts >= _ENOUGH_ROWS / 2, axis=1) > 1)
    used = (counts[judged] > 0).astype(np.float64)
    apart = np.argwhere(used @ used.T == 0)
    # Hospitals within countries share nothing either, but then no label is in two trials.
    if len(apart) and (len(judged) < _MANY_TRIALS or used.sum(axis=0).max() > 1):
        one, other = judged[apart[0]]
        shown = [
            listing([coding.levels[code] for code in np.flatnonzero(counts[at])], 4) for at in (one, other)
        ]
        yield Flag(
            "scale",
            coding.name,
            (trials[one], trials[other]),
            f"{coding.name!r} has {shown[0]} in trial {trials[one]!r} but {shown[1]} in {trials[other]!r}. "
            "If these are the same groups, give them the same labels (recode= of read_ipd).",
        )


def flag_spellings(column: pd.Series) -> Iterator[Flag]:
    """`IPD.frame` shows labels as they were written, and case can matter, as in the genotypes AA and aa."""
    if column.dtype.kind in "biuf":
        return
    spellings: dict[str, set[str]] = {}
    for label in map(label_of, cells_of(column).values):
        spellings.setdefault(label.casefold(), set()).add(label)
    if merged := next((sorted(each) for each in spellings.values() if len(each) > 1), None):
        yield Flag(
            "merged-labels",
            str(column.name),
            (),
            f"{column.name!r} has {listing(merged)}, which differ only in case and so count as one label. "
            "If they are different groups, rename them.",
        )


def is_numbering(values: Floats, trial: Codes) -> bool:
    """Numbers of people, or of hospitals within trials, have neither units nor codes."""
    observed = ~np.isnan(values)
    values, trial = values[observed], trial[observed]
    if len(values) < 2 * _ENOUGH_ROWS or np.any(values != np.floor(values)):
        return False
    position, distinct = pd.factorize(values)
    if len(distinct) == len(values):
        return bool(np.median(np.diff(np.sort(distinct))) == 1)
    home = np.empty(len(distinct), np.intp)
    home[position] = trial
    return np.array_equal(home[position], trial) and int(np.sum(np.bincount(home) > 1)) >= _MANY_TRIALS


def is_code(label: str) -> bool:
    """Whether a label reads as a code for a missing value, such as "-99"."""
    number = number_in(label)
    return number is not None and number in _MISSING_CODES and (number < -1 or number >= 99)


def suspect_codes(values: Floats) -> list[float]:
    """Customary codes for a missing value that lie well apart from the column's other values."""
    customary = np.isin(values, _MISSING_CODES)
    others = values[~customary & ~np.isnan(values)]
    if not customary.any() or len(others) == 0:
        return []
    lowest, highest = others.min(), others.max()
    reach = max(highest - lowest, 2.0) / 2
    return [
        code
        for code in np.unique(values[customary]).tolist()
        if (code > highest + reach or code < lowest - reach or (code < -1 and lowest >= 0))
        and not (code == -1 and lowest == highest == 1)  # two groups coded -1 and 1
        and not _ends_a_long_tail(code, others)
    ]


def refuse_codes(name: str, values: Floats) -> None:
    """Those of `suspect_codes` that leave no doubt. For most columns, a look at the two ends settles it."""
    if _PLAIN_CODES.isdisjoint(end.reduce(values, initial=np.nan) for end in (np.fmin, np.fmax)):
        return
    others, codes = values[~np.isin(values, _MISSING_CODES)], []
    for code in sorted(_PLAIN_CODES.intersection(suspect_codes(values))):
        low, high = np.nanmin(others), np.nanmax(others)
        if code < 0 <= low or max(low - code, code - high) > max(high - low, abs(code) / 2):
            codes.append(code)
    if codes:
        raise InputError(
            f"Column {name!r} has {' or '.join(f'{code:g}' for code in codes)} in "
            f"{np.count_nonzero(np.isin(values, codes)):,} of the rows, far from its other values. "
            f"If that means missing, mark it so ({recoding(name, codes)} of read_ipd). "
            f"If it is real, add trusted=[{name!r}] where you name the trial and the outcome."
        )


def recoding(name: str, codes: list[float]) -> str:
    """For this column alone, since the same number may be real in another."""
    return f"recode={{{name!r}: {{{', '.join(f'{code:g}: None' for code in codes)}}}}}"


def _ends_a_long_tail(code: float, others: Floats) -> bool:
    """The largest of skewed counts is often half as large again as the next."""
    lowest, highest = others.min(), others.max()
    width = highest - lowest
    return bool(width > 3 and 0 < code - highest < 1.5 * width and others.mean() - lowest < width / 3)
