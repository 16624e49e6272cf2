"""The columns that have a fixed part in every model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from metamob_bayes.data.columns import Floats, column_of, refuse_cells
from metamob_bayes.data.numeric import numbers_of
from metamob_bayes.errors import InputError


@dataclass(frozen=True)
class Roles:
    """Column names by role; None where a role is not used."""

    trial: str
    treatment: str
    outcome: str
    event: str | None = None
    weights: str | None = None
    offset: str | None = None
    exposure: str | None = None

    def __post_init__(self) -> None:
        role_of: dict[str, str] = {}
        for role, name in vars(self).items():
            if name is None and role not in ("trial", "treatment", "outcome"):
                continue
            if not isinstance(name, str):
                raise InputError(
                    f"{role}= takes the name of a column, as text, not a value of type {type(name).__name__}."
                )
            if role_of.setdefault(name, role) != role:
                raise InputError(
                    f"Column {name!r} is given as both {role_of[name]}= and {role}=. "
                    "Give each role its own column."
                )

    @property
    def response(self) -> str:
        """The column that results are of: the outcome or, for survival, the events."""
        return self.event or self.outcome

    def by_column(self) -> dict[str, str]:
        """The role of each column that has one."""
        return {name: role for role, name in vars(self).items() if name is not None}


def weights_of(frame: pd.DataFrame, roles: Roles) -> Floats:
    if roles.weights is None:
        return np.ones(len(frame))
    column = column_of(frame, roles.weights)
    weights = numbers_of(column)
    refuse_cells(column, weights < 0, "Weights are frequencies and must be 0 or more: correct it.")
    if not np.any(weights > 0):
        raise InputError(f"The weights in column {roles.weights!r} are all 0 or missing. Leave weights= out.")
    return weights


def offset_terms(frame: pd.DataFrame, roles: Roles) -> dict[str, Floats]:
    """What the offset and the exposure columns add to the linear predictor; NaN where missing."""
    terms = {}
    if roles.offset is not None:
        terms[roles.offset] = numbers_of(column_of(frame, roles.offset))
    if roles.exposure is not None:
        column = column_of(frame, roles.exposure)
        exposure = numbers_of(column)
        refuse_cells(column, exposure <= 0, "An exposure must be above 0: correct it, or leave the row out.")
        terms[roles.exposure] = np.log(exposure)
    return terms


def offset_of(frame: pd.DataFrame, roles: Roles) -> Floats:
    """The offset plus the log of the exposure, for new data; zeros if the model has neither."""
    for role, name, neutral in (("offset", roles.offset, 0), ("exposure", roles.exposure, 1)):
        if name is not None and name not in frame.columns:
            raise InputError(
                f"The model has the {role} {name!r}, but the new data have no such column. "
                f"Add it; a value of {neutral} leaves the prediction unadjusted."
            )
    total = np.zeros(len(frame))
    for name, term in offset_terms(frame, roles).items():
        refuse_cells(
            frame[name], np.isnan(term), "A prediction needs this value: fill it in, or leave the row out."
        )
        total += term
    return total
