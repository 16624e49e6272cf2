"""What value labels say about a column: that it holds categories, or that it is a scale with notes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from metamob_bayes.data.columns import listing
from metamob_bayes.data.files.fields import Field
from metamob_bayes.data.files.request import Request, label_key
from metamob_bayes.data.flags import suspect_codes
from metamob_bayes.data.labels import label_of
from metamob_bayes.errors import InputError

_NO_ANSWER = re.compile(
    r"missing( data| value)?|unknown|refus(ed|al)( to answer)?|declined( to answer)?|no (answer|data)|dk|"
    r"lost to follow.?up|do(n.?t| not) know|prefer not to (say|answer)|"
    r"not (known|applicable|available|asked|answered|assessed|done|measured|recorded|reported|stated)"
)


def with_labels_applied(name: str, fields: list[Field], request: Request) -> list[Field]:
    """Each file's column as its labels if they name categories, and as its numbers if they mark a scale."""
    if not any(field.labels for field in fields):
        return fields
    if name in request.ordered:
        known = {label_key(label) for field in fields for label in field.labels.values()}
        if known.isdisjoint(map(label_key, request.ordered[name])):
            refuse_other_meanings(name, fields)
            return [replace(field, labels={}) for field in fields]
    if request.wants_labels(name):
        return [field.as_text() for field in fields]

    answered = [without_non_answers(field) for field in fields]
    is_role = name in request.roles.by_column()
    found = {value for field in answered for value in field.distinct.tolist()} if is_role else set()
    is_choice = name == request.roles.treatment or (name == request.event_column and len(found) <= 2)
    if request.wants_numbers(name) or (not is_choice and any(map(_is_scale, fields, answered))):
        if name not in request.numeric:
            refuse_other_meanings(name, answered)
        return [_as_scale(field) for field in answered]
    # "Unknown" is a group like any other, but it has no place in an order, and is no arm or outcome.
    if is_role or any(field.ordinal for field in fields):
        fields = answered
    return [field.as_text() if field.labels else field for field in fields]


def without_non_answers(field: Field) -> Field:
    """Codes such as 99 for "Don't know" are often labelled but not declared missing."""
    suspects = {code for code, label in field.labels.items() if _NO_ANSWER.fullmatch(label_key(label))}
    if not suspects or not field.is_numbers:
        return field
    others = {*field.labels, *field.distinct.tolist()} - suspects
    if len(others) == 1 and others <= field.labels.keys():  # such as agreed and refused
        return field
    low, high = min(others, default=0), max(others, default=0)
    far = suspect_codes(field.distinct)
    gone = [code for code in suspects if not low < code < high or code in far or code >= 77]
    labels = {code: label for code, label in field.labels.items() if code not in gone}
    return replace(field, values=np.where(np.isin(field.values, gone), np.nan, field.values), labels=labels)


def refuse_other_meanings(name: str, fields: Sequence[Field]) -> None:
    """Codes can be joined as they are only if each means the same in every file."""
    seen: dict[float, Field] = {}
    for field in fields:
        for code, label in field.labels.items():
            first = seen.setdefault(code, field)
            if label_key(first.labels[code]) != label_key(label):
                raise InputError(
                    f"In column {name!r}, {label_of(code)} means {first.labels[code]!r} in {first.source} but "
                    f"{label!r} in {field.source}. If the numbers mean the same, pass numeric=[{name!r}]; "
                    "otherwise correct one file, or leave the column out with columns=."
                )


def _is_scale(field: Field, answered: Field) -> bool:
    """Scales have labels at their ends or at intervals. Categories have them in a run, with few left out."""
    if not field.labels:
        return False
    bare = int(np.sum(~np.isin(answered.distinct, list(answered.labels))))
    in_a_run = any(code + 1 in answered.labels for code in answered.labels)
    return not answered.labels or (bare > 0 and not (in_a_run and bare < len(answered.labels)))


def _as_scale(field: Field) -> Field:
    """A labelled code far off the scale becomes its label, so that it is asked about and never averaged."""
    far = set(suspect_codes(field.distinct)) if field.is_numbers else set()
    asked = {code: f"{code:g} = {field.labels[code]}" for code in far & field.labels.keys()}
    if not asked:
        return replace(field, labels={}, ordinal=False)
    return Field(field.source, replace(field, labels=asked).as_text().values, is_text=True)


def refuse_categories_as_outcome(name: str, fields: Sequence[Field]) -> None:
    if not any(field.labels for field in fields):
        return
    levels = list({key: label for field in fields for key, label in field.levels.items()}.values())
    if len(levels) > 2:
        raise InputError(
            f"The outcome {name!r} has {len(levels)} labelled categories: {listing(levels)}. To analyse their "
            'codes as a score, pass family="gaussian". For an event, bring them down to two with missing= or '
            "recode=."
        )
