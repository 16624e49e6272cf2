"""One column from its part in each file. Labels are joined by their text, never by their codes."""

from __future__ import annotations

import graphlib
import itertools
from collections.abc import Iterable

import numpy as np
import pandas as pd

from metamob_bayes.data.coding import learn_coding
from metamob_bayes.data.columns import Floats, listing
from metamob_bayes.data.files.fields import Field
from metamob_bayes.data.files.request import Request, label_key
from metamob_bayes.data.labels import cells_of, label_of, match_labels, number_in
from metamob_bayes.data.numeric import is_mostly_numbers
from metamob_bayes.errors import InputError

# Beyond this many labels in a file, they are names of people or places, which files need not share.
_FEW_LEVELS = 10
_FIRST_ROWS = 100


def join(name: str, fields: list[Field], request: Request) -> pd.Series:
    is_name = name in (request.roles.trial, request.roles.treatment)
    if not (is_name or request.wants_labels(name) or any(field.is_text for field in fields)):
        return _stacked(name, fields)
    column = _stacked(name, [field.as_text() for field in fields])
    if name in request.ordered:
        return _ordered(column, request.ordered[name])
    if name in request.categorical:
        return column if name == request.roles.trial else column.astype("category")
    if name in request.roles.by_column() or not any(field.categorical for field in fields):
        return column
    if any(map(_is_damaged_numbers, fields)):  # As plain text, they are refused if used.
        return column
    if any(field.ordinal for field in fields):
        return _ordered(column, _common_order(name, fields))
    return column.astype("category")


def with_one_truth(fields: list[Field]) -> list[Field]:
    """False and True become 0 and 1 where another file has those."""
    kinds = [
        set(field.levels) if 0 < len(field.distinct) <= 8 and not field.labels else None for field in fields
    ]
    if not any(kind and kind <= {"0", "1"} for kind in kinds):
        return fields

    def as_numbers(field: Field) -> Field:
        truths = {text: float(label_key(text) == "true") for text in field.distinct}
        return Field(field.source, pd.Series(field.values).map(truths).to_numpy(np.float64))

    pairs = zip(fields, kinds, strict=True)
    return [as_numbers(field) if kind and kind <= {"false", "true"} else field for field, kind in pairs]


def refuse_disagreement(name: str, fields: list[Field], request: Request) -> None:
    """Stop where files seem to write the same groups in different ways."""
    if len(fields) < 2 or name in request.ordered or name in request.categorical or name in request.numeric:
        return
    filled = [field for field in fields if len(field.distinct) and not _is_damaged_numbers(field)]
    few = [field for field in filled if len(field.distinct) <= 5 * _FEW_LEVELS]
    few = [field for field in few if len(field.levels) <= _FEW_LEVELS]
    is_event = name == request.event_column and all(len(field.distinct) <= 2 for field in filled)
    # Many files mostly have the same few codings.
    kinds = {(tuple(field.levels), tuple(field.labels.items())): field for field in reversed(few)}
    for first, second in itertools.combinations(reversed(kinds.values()), 2):
        if _differ(first, second, is_event):
            raise _disagreement(name, first, second, request)
    numbers = [field for field in filled if field.is_numbers]
    words = [field for field in filled if field.is_text and _has_words(field)]
    if numbers and words and _would_pass(name, join(name, fields, request)):
        raise _disagreement(name, numbers[0], words[0], request)


def _differ(first: Field, second: Field, is_event: bool) -> bool:
    one, other = first.levels.keys(), second.levels.keys()
    if is_event and len(one | other) > 2:
        return True
    if _has_words(first) != _has_words(second):
        return True
    if not _has_words(first):
        return {frozenset(one), frozenset(other)} == {frozenset("01"), frozenset("12")}
    if min(len(one), len(other)) > 1 and one.isdisjoint(other):
        return len(one) < 0.8 * len(first.values)  # or else they are ids in a tiny trial
    known = [set(map(label_key, field.labels.values())) for field in (first, second)]
    renamed = (
        (label_key(label), label_key(second.labels[code]))
        for code, label in first.labels.items()
        if code in second.labels
    )
    return any(a in one and b in other and a not in known[1] and b not in known[0] for a, b in renamed)


def _has_words(field: Field) -> bool:
    return field.is_text and any(number_in(text) is None for text in field.distinct)


def _is_damaged_numbers(field: Field) -> bool:
    if field.categorical or not _has_words(field):
        return False
    return is_mostly_numbers(cells_of(pd.Series(field.values, dtype=object)))


def _would_pass(name: str, column: pd.Series) -> bool:
    """A column that models refuse, such as ids, can stay in the table."""
    try:
        learn_coding(name, column)
    except InputError:
        return False
    return True


def _disagreement(name: str, first: Field, second: Field, request: Request) -> InputError:
    one, other = (
        listing([label_of(value) for value in field.distinct[:100]], 5) for field in (first, second)
    )
    leave = "" if name in request.roles.by_column() else " Or leave the column out with columns=."
    keep = "categorical" if first.is_text or second.is_text else "numeric"
    return InputError(
        f"Column {name!r} has {one} in {first.source} but {other} in {second.source}. If these are the same "
        f"groups, give them the same labels, in the files or with recode=. If they do differ, pass "
        f"{keep}=[{name!r}].{leave}"
    )


def _stacked(name: str, fields: list[Field]) -> pd.Series:
    if all(field.is_numbers for field in fields):
        numbers = np.concatenate([field.values for field in fields])
        is_whole = _are_whole(numbers[:_FIRST_ROWS]) and _are_whole(numbers)
        return pd.Series(numbers.astype(np.int64) if is_whole else numbers, name=name, copy=False)
    if len(fields) == 1:
        return fields[0].series(name)
    return pd.Series(np.concatenate([pd.Series(f.values).to_numpy(dtype=object) for f in fields]), name=name)


def _are_whole(numbers: Floats) -> bool:
    return bool((numbers == np.floor(numbers)).all() and np.abs(numbers).max() < 2**53)


def _ordered(column: pd.Series, levels: Iterable[str]) -> pd.Series:
    levels = [label_of(level) for level in levels]
    if not all(levels) or not 0 < len({level.casefold() for level in levels}) == len(levels):
        raise InputError(
            f"ordered= gives column {column.name!r} the levels [{listing(levels)}]. List each level once."
        )
    codes = match_labels(column, tuple(levels)).codes
    return pd.Series(pd.Categorical.from_codes(codes, dtype=pd.CategoricalDtype(levels, ordered=True)))


def _common_order(name: str, fields: list[Field]) -> list[str]:
    """The one order that all the files' orders fit."""
    orders = [field for field in fields if field.ordinal]
    spelling = {label_of(level).casefold(): level for field in reversed(orders) for level in field.order}
    spelling = {label_of(v).casefold(): v for field in fields for v in field.levels.values()} | spelling
    below: dict[str, set[str]] = {key: set() for key in spelling}
    for field in orders:
        keys = dict.fromkeys(label_of(level).casefold() for level in field.order)
        for lower, higher in itertools.pairwise(keys):
            below[higher].add(lower)
    try:
        order = list(graphlib.TopologicalSorter(below).static_order())
    except graphlib.CycleError:
        order = []
    if order and all(lower in below[higher] for lower, higher in itertools.pairwise(order)):
        return [spelling[key] for key in order]
    told = "; ".join(
        f"{listing(field.order or list(field.levels.values()))} in {field.source}" for field in fields[:4]
    )
    raise InputError(
        f"The levels of column {name!r} fit no single order: {told}. Give their order with ordered=."
    )
