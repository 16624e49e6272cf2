"""Which arm is the control. This fixes the sign of every effect, so it is never guessed."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from metamob_bayes.data.columns import Floats, listing, refuse_cells
from metamob_bayes.data.labels import (
    MAX_LEVELS,
    MISSING,
    cells_of,
    label_of,
    labels_of,
    match_labels,
    positions,
)
from metamob_bayes.errors import InputError


@dataclass(frozen=True)
class Arms:
    """The control arm's label, and those of the arms that count as treated."""

    control: str
    treated_labels: tuple[str, ...]

    @property
    def treated(self) -> str:
        return " + ".join(self.treated_labels)

    def encode(self, series: pd.Series) -> Floats:
        """0 for control and 1 for treated, in new data."""
        labels = match_labels(series, (self.control, *self.treated_labels))
        refuse_cells(
            series,
            labels.codes == MISSING,
            f"The treatment is missing there. Fill in one of {listing(labels.levels)}, or leave the row out.",
        )
        return (labels.codes > 0).astype(float)


def learn_arms(column: pd.Series, control: object) -> tuple[Arms, Floats]:
    """The arms, and each row as 0, 1 or NaN."""
    labels = labels_of(cells_of(column), MAX_LEVELS, "Name the column that holds the arm as treatment=.")
    levels = labels.levels
    if len(levels) < 2:
        found = f"only one arm, {levels[0]!r}" if levels else "only missing values"
        raise InputError(
            f"The treatment column {column.name!r} has {found}. Two arms are needed. If an arm is called "
            "'None' or the like, pandas may have read it as missing: read_ipd keeps it."
        )
    reference = _control_position(str(column.name), levels, control)
    arms = Arms(levels[reference], levels[:reference] + levels[reference + 1 :])
    return arms, labels.spread([float(code != reference) for code in range(len(levels))])


def _control_position(name: str, levels: tuple[str, ...], control: object) -> int:
    if control is not None:
        (position,) = positions([control], levels)
        if position is None and pd.api.types.is_list_like(control):
            raise InputError(
                f"control= takes one label, not a {type(control).__name__}. Column {name!r} has the arms "
                f"{listing(levels)}. To pool control arms, first give them one label, with "
                f"frame.replace({{{name!r}: {{old: new}}}}) or recode= of read_ipd."
            )
        if position is None:
            raise InputError(
                f"control={label_of(control)!r} is not an arm in column {name!r}. "
                f"Choose one of {listing(levels)}."
            )
        return position
    if levels in (("0", "1"), ("False", "True")):
        return 0
    if len(levels) == 2:
        raise InputError(
            f"The treatment column {name!r} has the arms {levels[0]!r} and {levels[1]!r}. "
            f"Say which is the control: control={levels[0]!r} or control={levels[1]!r}."
        )
    raise InputError(
        f"The treatment column {name!r} has {len(levels)} arms: {listing(levels)}. "
        "Keep the rows of two arms, "
        "or merge arms into two, or name the control with control= to pool all the others as treated."
    )
