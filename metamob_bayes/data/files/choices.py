"""The control arm and the event, where codes have labels or files differ. They fix the sign of every effect."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from metamob_bayes.data.columns import listing, refuse_cells
from metamob_bayes.data.files.fields import Field
from metamob_bayes.data.files.request import label_key
from metamob_bayes.data.files.value_labels import without_non_answers
from metamob_bayes.data.labels import cells_of, label_of, number_in, positions
from metamob_bayes.errors import InputError

# Labels that one expects on code 0 and on code 1. They only ever lead to a question.
_EXPECTED = {
    "control": (
        re.compile(
            r"^(0|n|false)$|\b(no|not|non|none|placebo|pbo|[ck]ontrol\w*|ctrl|sham|usual|tau|standard|soc|"
            r"wait\w*|untreated|comparator|comparison|reference|vehicle)\b"
        ),
        re.compile(r"^(1|y|yes|true)$|\b(treated|treatment|intervention|active|experimental|verum|drug)\b"),
    ),
    "event_value": (
        re.compile(r"^(0|n|false|absent)$|\b(no|not|non|none|censor\w*)\b"),
        re.compile(r"^(1|y|yes|true|event|present)$"),
    ),
}


def resolve_choice(
    name: str, fields: list[Field], keyword: str, choice: object
) -> tuple[list[Field], object]:
    """The value for control= or event_value= as a label, given as a label, as a code or not at all."""
    if not any(field.labels for field in fields):
        return fields, choice
    if keyword != "control" and any(_is_measured(field) for field in fields):
        return fields, choice
    coded = {at: each for at, field in enumerate(fields) if (each := _as_zero_one(field)) is not None}
    labelled = [field for field in coded.values() if field.labels]
    zeros, ones = (_labels_of(code, labelled) for code in (0.0, 1.0))
    doubtful = [field for field in labelled if _looks_reversed(field, keyword)]
    if crossed := zeros.keys() & ones.keys():
        doubtful = [field for field in labelled if crossed & set(map(label_key, field.labels.values()))]
    if doubtful and choice is None:
        what = "control" if keyword == "control" else "event"
        told = "; ".join(f"{_dictionary(field)} in {field.source}" for field in doubtful[:4])
        raise InputError(
            f"Column {name!r} has {told}, which leaves the {what} in doubt. Name it by its label with "
            f"{keyword}=."
        )
    if labelled and not doubtful:
        shared = {0.0: " / ".join(zeros.values()) or "0", 1.0: " / ".join(ones.values()) or "1"}
        fields = [
            replace(coded[at], labels=shared) if at in coded else each for at, each in enumerate(fields)
        ]
        if choice is None:
            return fields, shared[keyword != "control"]
        if number_in(label_of(choice)) is None and label_key(choice) in zeros | ones:
            return fields, shared[label_key(choice) in ones]
    return fields, None if choice is None else _label_for(name, fields, keyword, choice)


def check_arms(name: str, fields: list[Field], control: object) -> None:
    """All arms but the control count as treated, so a control under another name would too."""
    compared = [field for field in fields if len(field.levels) > 1]
    has_control = [positions([control], list(field.levels.values())) != [None] for field in compared]
    if len(compared) < 2 or not any(has_control):
        return
    first = compared[has_control.index(True)]
    for field, has in zip(compared, has_control, strict=True):
        if not has or _is_lowest(control, field) != _is_lowest(control, first):
            raise InputError(
                f"The arms in column {name!r} are {listing(list(first.levels.values()))} in {first.source} but "
                f"{listing(list(field.levels.values()))} in {field.source}, so {label_of(control)!r} may not be "
                "the control in both. Give the control one name, in the files or with recode=."
            )


def _is_measured(field: Field) -> bool:
    return field.is_numbers and len(without_non_answers(field).distinct) > 2


def _is_lowest(control: object, field: Field) -> bool:
    """Among numbered arms: 1 is the control of 1/2, but hardly of 0/1 as well."""
    own, numbers = number_in(label_of(control)), [number_in(key) for key in field.levels]
    return own is None or all(number is None or own <= number for number in numbers)


def _as_zero_one(field: Field) -> Field | None:
    if field.is_text and len(field.distinct) <= 8 and field.levels.keys() <= {"0", "1"}:
        return Field(field.source, np.array(field.values, np.float64))
    if not field.is_numbers:
        return None
    field = without_non_answers(field)
    starts_at_one = 2.0 in field.labels and 0.0 not in field.labels
    return field if np.isin(field.distinct, (0, 1)).all() and not starts_at_one else None


def _labels_of(code: float, fields: list[Field]) -> dict[str, str]:
    labels = sorted(field.labels[code] for field in fields if code in field.labels)
    return {label_key(label): label for label in reversed(labels)}


def _looks_reversed(field: Field, keyword: str) -> bool:
    of_zero, of_one = _EXPECTED[keyword]

    def leaning(code: float) -> int:
        key = label_key(field.labels.get(code, ""))
        return -1 if of_zero.search(key) else int(of_one.search(key) is not None)

    numbered = all(number_in(label) is not None for label in field.labels.values())
    if numbered and len(field.labels) > 1:
        return float(field.labels.get(0.0, 0)) > float(field.labels.get(1.0, "inf"))
    return leaning(0.0) > leaning(1.0)


def _dictionary(field: Field) -> str:
    return " and ".join(f"{code:g} = {field.labels[code]!r}" for code in (0.0, 1.0) if code in field.labels)


def _label_for(name: str, fields: list[Field], keyword: str, choice: object) -> object:
    code = float(choice) if isinstance(choice, bool | np.bool_) else number_in(label_of(choice))
    if code is None:
        return choice
    meanings = _labels_of(code, fields)
    if any(label_key(choice) == label_key(label) for field in fields for label in field.labels.values()):
        meanings[label_key(choice)] = label_of(choice)
    if len(meanings) > 1:
        raise InputError(
            f"{keyword}={label_of(choice)!r} could mean any of the labels {listing(sorted(meanings.values()))} "
            f"of column {name!r}. Give a label that is no code, or pass numeric=[{name!r}] to use only codes."
        )
    return next(iter(meanings.values()), choice)


def refuse_stray_arm(column: pd.Series) -> None:
    """With control=, one mistyped cell among numbered arms would count as treated."""
    cells = cells_of(column)
    words = [number_in(str(value)) is None for value in cells.values]
    if any(words) and len(words) - sum(words) >= 2 and 10 * cells.counts()[words].sum() < len(column):
        refuse_cells(
            column,
            cells.rows_where(words),
            "The other arms are numbers. Correct it, mark it as missing (missing= of read_ipd), or pass "
            f"categorical=[{column.name!r}] if it is an arm.",
        )
