"""What value labels say about a column: that it holds categories, or that it is a scale with notes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from metamob_bayes.data.columns import Floats, listing
from metamob_bayes.data.files.fields import Field
from metamob_bayes.data.files.request import Request, label_key
from metamob_bayes.data.flags import suspect_codes
from metamob_bayes.data.labels import label_of, number_in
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
    _refuse_idle_recoding(name, fields, request)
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
    if request.wants_numbers(name) or (not is_choice and _is_any_scale(fields, answered)):
        if name not in request.numeric:
            refuse_other_meanings(name, answered)
        far = suspect_codes(np.concatenate([field.distinct for field in answered if field.is_numbers]))
        return [_as_scale(field, set(far)) for field in answered]
    # "Unknown" is a group like any other, but it has no place in an order, and is no arm or outcome.
    if is_role or any(field.ordinal for field in fields):
        fields = answered
    return [field.as_text() if field.labels else field for field in fields]


def _refuse_idle_recoding(name: str, fields: list[Field], request: Request) -> None:
    for old, new in request.recode.get(name, {}).items():
        if (code := number_in(old)) is None:
            continue
        labels = [field.labels.get(code) for field in fields if len(field.distinct)]
        if labels and all(label not in (None, new) for label in labels):
            raise InputError(
                f"recode= names {old} of column {name!r}, which has the label {labels[0]!r}. Name it by its label."
            )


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


def _is_any_scale(fields: list[Field], answered: list[Field]) -> bool:
    # A small trial may have only the labelled ends of a scale, while a file without labels shows the rest.
    bare = [field.distinct for field in fields if field.is_numbers and not field.labels]
    elsewhere = [values for values in bare if len(values) > 2]
    return any(
        _is_scale(kept.labels, np.unique(np.concatenate([kept.distinct, *elsewhere])))
        for field, kept in zip(fields, answered, strict=True)
        if field.labels
    )


def _is_scale(labels: dict[float, str], values: Floats) -> bool:
    """Scales have labels at their ends or at intervals. Categories have them in a run, with few left out."""
    bare = int(np.sum(~np.isin(values, list(labels))))
    in_a_run = any(code + 1 in labels for code in labels)
    return not labels or (bare > 0 and not (in_a_run and bare < len(labels)))


def _as_scale(field: Field, far: set[float]) -> Field:
    """A labelled code far off the scale becomes its label, so that it is asked about and never averaged."""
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
