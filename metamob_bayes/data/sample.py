"""The rows and columns that one model uses, chosen by one row mask."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from metamob_bayes.data.coded import CodedTable
from metamob_bayes.data.coding import Coding, learn_coding, without_unused_levels
from metamob_bayes.data.columns import Floats, Mask, as_names, column_of, listing
from metamob_bayes.data.ipd import IPD
from metamob_bayes.data.labels import MISSING, Labels
from metamob_bayes.data.outcomes import refuse_constant
from metamob_bayes.data.roles import Roles
from metamob_bayes.errors import InputError

NO_TRIAL = "(no trial)"


@dataclass(frozen=True)
class LeftOut:
    """Counts of the rows left out.

    `by_trial` and `by_column` list only those that lost rows. A row counts under every column that
    rules it out, so `by_column` can add up to more than `total`.
    """

    total: int
    by_trial: dict[str, int]
    by_column: dict[str, int]
    rows_by_trial: dict[str, int]

    def table(self) -> pd.DataFrame:
        """Rows, rows used and rows left out, for every trial."""
        rows = np.array(list(self.rows_by_trial.values()))
        left_out = np.array([self.by_trial.get(trial, 0) for trial in self.rows_by_trial])
        return pd.DataFrame(
            {"rows": rows, "used": rows - left_out, "left_out": left_out},
            index=pd.Index(list(self.rows_by_trial), name="trial"),
        )


@dataclass(frozen=True, eq=False)
class Sample:
    """Arrays over the kept rows, in the table's order. They share no memory with the IPD."""

    kept: Mask  # over the table's rows
    trial: NDArray[np.int32]
    trials: Coding
    treated: Floats
    outcome: Floats
    event: Floats | None
    last_share: Floats | None  # of a survival outcome's last period, spent at risk
    weight: Floats
    offset: Floats
    codings: dict[str, Coding]
    values: dict[str, Floats]
    left_out: LeftOut
    # Arrays are padded as for this many times the rows, so that a resample shares its fit's program.
    room: float = 1.0

    @functools.cached_property
    def arm_sizes(self) -> Floats:
        """[trials, arms]: the people, by their weights."""
        cell, trials = 2 * self.trial + self.treated.astype(np.int32), len(self.trials.levels)
        return np.bincount(cell, self.weight, 2 * trials).reshape(trials, 2).astype(float)

    def take(self, rows: NDArray[np.intp], **changes: Any) -> Sample:
        """Those rows, with `changes` in place of some fields. `kept` and `left_out` stay the whole sample's."""
        for name in ("trial", "treated", "outcome", "event", "last_share", "weight", "offset"):
            if name not in changes and (column := getattr(self, name)) is not None:
                changes[name] = column[rows]
        if "values" not in changes:
            changes["values"] = {name: column[rows] for name, column in self.values.items()}
        return replace(self, **changes)


def select(ipd: IPD, required: Sequence[str] = (), optional: Sequence[str] = ()) -> Sample:
    """Keep the rows with a positive weight and a value in every role and `required` column.

    `optional` columns are coded too, but may have missing values.
    """
    if not isinstance(ipd, IPD):
        raise InputError(
            f"Expected an IPD, not a value of type {type(ipd).__name__}. "
            "Name the roles first: IPD(frame, trial=..., treatment=..., outcome=...)."
        )
    coded, roles, required = ipd._coded, ipd.roles, as_names(required)
    codings, values = {}, {}
    for name in dict.fromkeys([*required, *as_names(optional)]):
        codings[name], values[name] = _covariate(coded, roles, name)

    ruled_out = _ruled_out(coded, roles, {name: values[name] for name in required})
    keep = np.ones(len(coded.weight), dtype=bool)
    for rows in ruled_out.values():
        keep &= ~rows
    trial, trials = coded.trial.codes, Coding(roles.trial, "categorical", coded.trial.levels)
    left_out = _left_out(coded.trial, ruled_out, keep)

    def kept(column: Floats) -> Floats:
        return column.take(positions) if ruled_out else column.copy()

    if ruled_out:
        positions = np.flatnonzero(keep)
        trial = trial.take(positions)
        if any(left_out.by_trial.get(level) == left_out.rows_by_trial.get(level) for level in trials.levels):
            _refuse_lost_trials(coded, roles, ruled_out, keep)
            trials, recoded = without_unused_levels(trials, trial.astype(float))
            trial = recoded.astype(np.intp)
        for name, coding in codings.items():
            codings[name], values[name] = without_unused_levels(coding, kept(values[name]))

    sample = Sample(
        kept=keep,
        trial=trial.astype(np.int32),
        trials=trials,
        treated=kept(coded.treated),
        outcome=kept(coded.outcome.values),
        event=None if coded.outcome.event is None else kept(coded.outcome.event),
        last_share=None if coded.outcome.last_share is None else kept(coded.outcome.last_share),
        weight=kept(coded.weight),
        offset=sum(map(kept, coded.offset_terms.values()), np.zeros(len(trial))),
        codings=codings,
        values=values,
        left_out=left_out,
        room=max(coded.drawn_from / max(len(trial), 1), 1.0),
    )
    numbers = {name: values[name] for name, coding in codings.items() if not coding.levels}
    coded.require_no_codes({roles.outcome: sample.outcome} | numbers)
    _refuse_without_comparison(sample, ipd)
    refuse_constant(roles, sample.outcome, sample.event, " in the rows that can be used")
    return sample


def _covariate(coded: CodedTable, roles: Roles, name: str) -> tuple[Coding, Floats]:
    if name == roles.trial:
        return Coding(name, "categorical", coded.trial.levels), coded.trial.as_floats()
    if name in (roles.outcome, roles.event, roles.treatment):
        raise InputError(
            f"Column {name!r} is the {roles.by_column()[name]}, "
            "so it cannot also be a covariate or moderator. "
            "Take it out of the list."
        )
    return learn_coding(name, column_of(coded.frame, name))


def rows_without_design(coded: CodedTable, roles: Roles) -> dict[str, Mask]:
    """The rows that lack a trial, an arm, an offset or a weight, by column. Imputation cannot help them."""
    ruled_out = _ruled_out(coded, roles, {})
    return {name: rows for name, rows in ruled_out.items() if name not in (roles.outcome, roles.event)}


def _ruled_out(coded: CodedTable, roles: Roles, required: dict[str, Floats]) -> dict[str, Mask]:
    """The rows that each column rules out, for the columns that rule out any."""
    needed = {roles.treatment: coded.treated, roles.outcome: coded.outcome.values}
    if roles.event is not None and coded.outcome.event is not None:
        needed[roles.event] = coded.outcome.event
    masks = {roles.trial: coded.trial.codes == MISSING}
    masks |= {name: np.isnan(values) for name, values in (needed | coded.offset_terms | required).items()}
    if roles.weights is not None:
        masks[roles.weights] = ~(coded.weight > 0)
    return {name: rows for name, rows in masks.items() if np.count_nonzero(rows)}


def _count(trials: Labels, rows: Mask) -> NDArray[np.intp]:
    return np.bincount(trials.codes[rows] + 1, minlength=len(trials.levels) + 1)[1:]


def _refuse_lost_trials(coded: CodedTable, roles: Roles, ruled_out: dict[str, Mask], keep: Mask) -> None:
    # Weights of 0 are a choice, so a trial may be left out that way.
    wanted = coded.weight != 0
    lost = (_count(coded.trial, wanted) > 0) & (_count(coded.trial, keep) == 0)
    if not lost.any() and keep.any():
        return
    if not lost.any():
        raise InputError(
            f"No row has both a trial in {roles.trial!r} and a weight above 0. Check both columns."
        )
    levels = np.array(coded.trial.levels, dtype=object)
    for name, rows in ruled_out.items():
        absent = lost & (_count(coded.trial, wanted & ~rows) == 0)
        if absent.any():
            role = roles.by_column().get(name)
            raise InputError(
                f"Column {name!r} is missing for the whole of trial {listing(levels[absent].tolist())}. "
                + (
                    f"Without a usable {role} a trial cannot be analysed: drop the trial, "
                    "or fill in the values."
                    if role
                    else "Drop the column, drop the trial, or impute the column first with mb.impute."
                )
            )
    names = [name for name, rows in ruled_out.items() if _count(coded.trial, wanted & rows)[lost].any()]
    raise InputError(
        f"Trial {listing(levels[lost].tolist())} has no row with a value in all of {listing(names)}. "
        "Drop a column, drop the trial, or impute the columns first with mb.impute."
    )


def _left_out(trials: Labels, ruled_out: dict[str, Mask], keep: Mask) -> LeftOut:
    def by_trial(codes: NDArray[np.intp]) -> dict[str, int]:
        nameless, *counts = np.bincount(codes + 1, minlength=len(trials.levels) + 1).tolist()
        pairs = zip([*trials.levels, NO_TRIAL], [*counts, nameless], strict=True)
        return {trial: count for trial, count in pairs if count}

    dropped = trials.codes[~keep]
    by_column = {name: int(np.count_nonzero(rows)) for name, rows in ruled_out.items()}
    return LeftOut(len(dropped), by_trial(dropped), by_column, by_trial(trials.codes))


def _refuse_without_comparison(sample: Sample, ipd: IPD) -> None:
    control, treated = sample.arm_sizes.T
    if not treated.any() or not control.any():
        arm = ipd.arms.treated if treated.any() else ipd.arms.control
        raise InputError(
            f"Only one arm, {arm!r}, of {ipd.roles.treatment!r} remains once rows are left out for "
            f"{listing(list(sample.left_out.by_column))}. Use fewer columns, or impute them first with mb.impute."
        )
    if not np.any((treated > 0) & (control > 0)):
        raise InputError(
            f"No trial in {ipd.roles.trial!r} has both arms of {ipd.roles.treatment!r}, "
            "so the treatment effect "
            "cannot be told from differences between trials. Check that trial= names the trial, not the arm."
        )
