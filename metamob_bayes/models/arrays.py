"""A sample as the padded arrays that the engine takes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metamob_bayes.data import Sample
from metamob_bayes.engine.rows import People, Periods, Rows, Structure
from metamob_bayes.errors import InputError
from metamob_bayes.models.design import Design
from metamob_bayes.numerics.buckets import bucket, padded, padded_columns

MAX_NUMBERS = 300_000_000
"""Rows times columns, in one model. For survival, a row is a person's period at risk."""
_COLUMNS_OF_OVERHEAD = 10


def require_size(rows: int, columns: int) -> None:
    if rows * (columns + _COLUMNS_OF_OVERHEAD) > MAX_NUMBERS:
        raise InputError(
            f"{rows:,} rows by {columns:,} columns is past the limit of {MAX_NUMBERS:,} values. "
            "Use fewer columns or survival periods, or a sample of the rows."
        )


def row_capacity(rows: int, room: float = 1.0) -> int:
    return bucket(round(rows * room), 2048)


def periods_with_events(sample: Sample) -> NDArray[np.intp]:
    """Counted from zero. The hazard in any other period is estimated as zero."""
    assert sample.event is not None
    return np.unique(sample.outcome[sample.event > 0]).astype(np.intp) - 1


def engine_rows(
    structure: Structure, sample: Sample, design: Design, periods_used: Sequence[int] = ()
) -> Rows:
    """Without stratified baselines, survival adds a column to the design's for each later period.

    The periods are by default those in which this sample has events.
    """
    trial, arm, people = sample.trial, sample.treated.astype(np.int32), len(sample.trial)
    require_size(people, len(design.names))
    moderators = design.moderator_columns(sample.values, trial)
    columns = design.main_columns(sample.values, trial) + [column * sample.treated for column in moderators]
    averaging = design.averaging(sample, sample.weight)
    by_row: list[Any] = [trial, arm, sample.outcome, sample.weight, sample.offset]
    periods: Any = None
    if sample.event is not None and sample.last_share is not None:
        live = np.array(periods_used) if periods_used else periods_with_events(sample)
        at_risk = np.searchsorted(live, sample.outcome)
        require_size(int(at_risk.sum()), len(columns) + len(live) * (not structure.stratified))
        person = np.repeat(np.arange(people, dtype=np.int32), at_risk)
        period = (np.arange(len(person)) - (np.cumsum(at_risk) - at_risk)[person]).astype(np.int32)
        by_row, columns = [values[person] for values in by_row], [column[person] for column in columns]
        is_last = by_row[2] == live[period] + 1
        by_row[2], by_row[3] = (
            is_last * sample.event[person],
            by_row[3] * np.where(is_last, sample.last_share[person], 1),
        )
        if not structure.stratified:
            columns += [(period == later).astype(float) for later in range(1, len(live))]
        by_person: list[Any] = [
            padded(values, row_capacity(people, sample.room)) for values in (trial, arm, sample.weight)
        ]
        indices: list[Any] = [
            padded(index, row_capacity(len(person), sample.room))
            for index in (person, period * structure.stratified)
        ]
        periods = Periods(People(*by_person), *indices)

    capacity = row_capacity(len(by_row[0]), sample.room)
    width = bucket(len(columns), 8, halves=True) if columns else 0
    by_row = [padded(values, capacity) for values in by_row]
    # Padding repeats a real outcome, since a user's likelihood may not be defined at zero.
    if sample.event is None:
        by_row[2][people:] = sample.outcome[0]
    rest: list[Any] = [
        padded_columns(columns, capacity, width),
        padded(averaging, width),
        np.int32(len(sample.trials.levels)),
        np.int32(len(columns)),
    ]
    return Rows._make([*by_row, *rest, periods, None, True])
