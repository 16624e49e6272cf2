"""What the user said about the files and their columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from metamob_bayes.data.columns import as_names
from metamob_bayes.data.files.layout import key_of
from metamob_bayes.data.labels import label_of, number_in
from metamob_bayes.data.roles import Roles
from metamob_bayes.errors import InputError

# "None" is not here: it is a common name for an arm or a level.
USUAL_MISSING = frozenset(
    {"na", "n/a", "n.a.", "nan", "null", "missing", "<na>", "#n/a", "#null!", "\\n", ".", "?", "--"}
)


def label_key(value: object) -> str:
    return key_of(label_of(value))


def changes_of(recode: Mapping[str, Mapping[Any, object]]) -> dict[str, dict[str, str]]:
    """`recode=`, by the keys of the old labels."""
    if not isinstance(recode, Mapping) or not all(isinstance(each, Mapping) for each in recode.values()):
        raise InputError("recode= maps each column to its changes, such as recode={'sex': {'M': 'male'}}.")
    return {
        name: {label_key(old): "NaN" if new is None else label_of(new) for old, new in changes.items()}
        for name, changes in recode.items()
    }


def marks_of(missing: Sequence[str]) -> list[str]:
    if isinstance(missing, Mapping):
        raise InputError(
            "missing= is one list, for all columns. A single column's code goes in recode={'age': {999: None}}."
        )
    return as_names(missing)


@dataclass(frozen=True)
class Request:
    """The keywords of `read_ipd`."""

    roles: Roles
    family: str | None
    columns: list[str] | None
    categorical: list[str]
    numeric: list[str]
    ordered: Mapping[str, list[str]]
    recode: Mapping[str, Mapping[str, str]]
    missing: list[str]
    sheets: list[str]
    catalog: Path | None
    encoding: str | None
    decimal: str | None
    trusted: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal={self.decimal!r} is not a decimal mark. Pass '.' or ','.")
        for name in self.numeric:
            if self.wants_labels(name):
                raise InputError(f"Column {name!r} is given as numeric= and as labels. Choose one.")

    @cached_property
    def named(self) -> list[str]:
        """Every column that a keyword names."""
        kinds = [*self.categorical, *self.numeric, *self.ordered, *self.recode]
        return list(dict.fromkeys([*self.roles.by_column(), *kinds, *(self.columns or ())]))

    @cached_property
    def missing_marks(self) -> frozenset[str]:
        return frozenset(map(label_key, self.missing))

    @cached_property
    def missing_codes(self) -> list[float]:
        return [number for mark in self.missing if (number := number_in(mark)) is not None]

    @property
    def event_column(self) -> str | None:
        """The column that tells events from none, if there may be one."""
        roles = self.roles
        may_be_binary = self.family in (None, "binomial") and roles.exposure is None
        return roles.event or (roles.outcome if may_be_binary else None)

    def wants_labels(self, name: str) -> bool:
        return name in self.categorical or name in self.ordered

    def wants_numbers(self, name: str) -> bool:
        roles = self.roles
        measured = name in (roles.outcome, roles.weights, roles.offset, roles.exposure)
        return name in self.numeric or (measured and name != self.event_column)
