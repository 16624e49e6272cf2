"""One file's columns as numbers or as text, with their missing values found."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.data.columns import Codes, Floats
from metamob_bayes.data.files.decimals import Readings, readings_of, settle
from metamob_bayes.data.files.request import USUAL_MISSING, Request, label_key
from metamob_bayes.data.files.stored import Stored, Table, Text, Values
from metamob_bayes.data.files.text_cells import TextCells
from metamob_bayes.data.labels import label_of, number_in
from metamob_bayes.errors import InputError

_DASHES = frozenset("-\N{EN DASH}\N{EM DASH}")
_WHOLE_WITH_COMMA = re.compile(r"(-?\d+),0{1,2}")


@dataclass(frozen=True, eq=False)
class Field:
    """One column of one file: floats, or objects with None where missing."""

    source: str
    values: Values
    is_text: bool = False
    labels: dict[float, str] = field(default_factory=dict)
    categorical: bool = False
    ordinal: bool = False
    order: tuple[str, ...] = ()
    coded: tuple[Values, Codes] | None = None  # of text: `values` is the first at the second

    @classmethod
    def of_texts(cls, source: str, texts: list[str | None], codes: Codes, **details: Any) -> Field:
        table = np.array(texts, object)
        return cls(source, table[codes], is_text=True, coded=(table, codes), **details)

    def series(self, name: str) -> pd.Series:
        if self.coded is None:
            return pd.Series(self.values, name=name)
        few = pd.Series(self.coded[0])
        return pd.Series(few.array.take(self.coded[1]), name=name, dtype=few.dtype, copy=False)

    @property
    def is_numbers(self) -> bool:
        return self.values.dtype.kind == "f"

    @cached_property
    def distinct(self) -> Values:
        """The numbers or texts that occur."""
        found = pd.unique(self.values) if self.is_numbers or self.is_text else self.values[:0]
        return np.sort(found[~pd.isna(found)])

    @cached_property
    def levels(self) -> dict[str, str]:
        """Each label that occurs, by its key."""
        return {label_key(value): label_of(value) for value in self.distinct}

    def as_text(self) -> Field:
        """Codes give way to their labels; one without a label stands for itself."""
        if not self.is_numbers:
            return self
        text = _spelled(self.values, self.labels)
        codes = sorted({*self.labels, *self.distinct}) if self.labels else []
        return Field.of_texts(
            self.source,
            [each or None for each in text.texts],
            text.codes,
            labels=self.labels,
            ordinal=self.ordinal,
            categorical=self.categorical or bool(self.labels),
            order=tuple(self.labels.get(code, label_of(code)) for code in codes),
        )


def fields_of(table: Table, source: str, names: dict[str, str], request: Request) -> dict[str, Field]:
    """Numbers where a column holds nothing else. Other columns stay text, to be judged if they are used.

    `names` maps each wanted column's name in the result to its name in the file.
    """
    fields, natives, readings = {}, {}, {}
    for name, stored_name in names.items():
        stored = _recoded(table.column(stored_name), name, request)
        if name in request.trusted and request.missing_codes:
            _refuse_listed_codes(name, stored, request)
        if stored.other is not None:
            fields[name] = Field(source, stored.other)
        elif name == request.roles.trial:
            fields[name] = _trials(source, name, stored, request)
        elif stored.text is None:
            fields[name] = _numbers(source, name, stored, request)
        elif _may_be_numbers(name, stored, request) and (found := _readings(name, stored.text, request)):
            readings[name], natives[name] = found, stored.numbers
        else:
            fields[name] = _text(source, stored, _marks(name, stored.text, request))
    for name, written in settle(readings, table.delimiter).items():
        native = natives[name]
        numbers = written if native is None else np.where(np.isnan(native), written, native)
        fields[name] = _numbers(source, name, Stored(numbers), request)
    return {name: fields[name] for name in names}


def _refuse_listed_codes(name: str, stored: Stored, request: Request) -> None:
    held = set(map(number_in, _all_text(stored).texts)) if stored.other is None else set()
    if both := [code for code in request.missing_codes if code in held]:
        raise InputError(
            f"Column {name!r} is trusted, but its {both[0]:g} is listed as missing, which "
            "holds for all columns. Give that code only for those where it means missing, as in "
            "recode={'age': {999: None}}."
        )


def _may_be_numbers(name: str, stored: Stored, request: Request) -> bool:
    is_label = request.wants_labels(name) or stored.categorical
    return name != request.roles.treatment and (name in request.numeric or not is_label)


def _readings(name: str, text: Text, request: Request) -> Readings | None:
    """By row."""
    decimal = request.decimal or ".,"
    if isinstance(text, TextCells) and (found := text.plain_readings(decimal, _marks(name, None, request))):
        return found
    marks = _marks(name, text, request)
    found = readings_of(["" if cell.casefold() in marks else cell for cell in text.texts], decimal)
    return found and replace(found, by_mark={mark: each[text.codes] for mark, each in found.by_mark.items()})


def _marks(name: str, text: Text | None, request: Request) -> frozenset[str]:
    dashes = frozenset() if text is not None and "+" in text.texts else _DASHES
    kept = set(map(label_key, request.ordered.get(name, ())))
    return (USUAL_MISSING | request.missing_marks | dashes) - kept


def _recoded(stored: Stored, name: str, request: Request) -> Stored:
    # Two codes with one label are still two groups.
    if not stored.labels and name not in request.recode:
        return stored
    uses = Counter(map(label_key, stored.labels.values()))
    marks = _marks(name, None, request)
    labels = {
        code: label if uses[label_key(label)] == 1 or label_key(label) in marks else f"{label} ({code:g})"
        for code, label in stored.labels.items()
    }
    if name not in request.recode:
        return replace(stored, labels=labels)
    changes = request.recode[name]

    def changed(text: str) -> str:
        return changes.get(label_key(text), text)

    if stored.other is not None:
        return stored
    if labels:
        return _recoded_codes(replace(stored, labels=labels), changes)
    numbers, text = stored.numbers, stored.text
    if numbers is not None:
        moved = np.isin(numbers, [number for old in changes if (number := number_in(old)) is not None])
        text = _all_text(Stored(np.where(moved, numbers, np.nan), text))
        numbers = np.where(moved, np.nan, numbers)
    assert text is not None
    text = Text(text.codes, [changed(each) for each in text.texts])
    return replace(stored, numbers=numbers, text=text, order=tuple(map(changed, stored.order)))


def _recoded_codes(stored: Stored, changes: Mapping[str, str]) -> Stored:
    """A new number moves a code, and new text relabels it.

    A labelled code answers only to its label, since its number may mean something else in another file.
    """
    assert stored.numbers is not None
    by_code = {code: new for old, new in changes.items() if (code := number_in(old)) is not None}
    for code, label in stored.labels.items():
        by_code.pop(code, None)
        if label_key(label) in changes:
            by_code[code] = changes[label_key(label)]
    numbers, labels = stored.numbers.copy(), dict(stored.labels)
    for code, new in by_code.items():
        if (number := number_in(new)) is None:
            labels[code] = new
        else:
            numbers[stored.numbers == code] = number
            labels.pop(code, None)
    return replace(stored, numbers=numbers, labels=labels)


def _numbers(source: str, name: str, stored: Stored, request: Request) -> Field:
    assert stored.numbers is not None
    marks = _marks(name, Text(np.zeros(0, np.intp), list(stored.labels.values())), request)
    labels = {code: label for code, label in stored.labels.items() if label_key(label) not in marks}
    declared = [code for code in request.missing_codes if label_key(code) in marks]
    numbers, gone = stored.numbers, [*declared, *(stored.labels.keys() - labels.keys())]
    if gone:
        numbers = np.where(np.isin(numbers, gone), np.nan, numbers)
    labels = {code: label for code, label in labels.items() if code not in gone}
    return Field(source, numbers, labels=labels, ordinal=stored.ordinal)


def _spelled(numbers: Floats, labels: dict[float, str]) -> Text:
    codes, distinct = pd.factorize(numbers)
    texts = [labels.get(number) or label_of(number) for number in distinct.tolist()]
    return Text.with_blanks(codes, texts)


def _all_text(stored: Stored) -> Text:
    if stored.numbers is None:
        assert stored.text is not None
        return stored.text
    spelled = _spelled(stored.numbers, dict(stored.labels))
    if stored.text is None:
        return spelled
    codes = np.where(np.isnan(stored.numbers), stored.text.codes + len(spelled.texts), spelled.codes)
    return Text(codes, [*spelled.texts, *stored.text.texts])


def _text(source: str, stored: Stored, marks: frozenset[str]) -> Field:
    def cleaned(cell: str) -> str | None:
        whole = _WHOLE_WITH_COMMA.fullmatch(cell)
        text = whole[1] if whole else cell
        return text if text and label_key(text) not in marks else None

    text = _all_text(stored)
    order = tuple(level for level in map(cleaned, stored.order) if level)
    texts = [cleaned(cell) for cell in text.texts]
    return Field.of_texts(
        source, texts, text.codes, categorical=stored.categorical, ordinal=stored.ordinal, order=order
    )


def _trials(source: str, name: str, stored: Stored, request: Request) -> Field:
    """A trial must not vanish because it is called NA, or because its number is a missing code elsewhere."""
    marks = frozenset(mark for mark in request.missing_marks if number_in(mark) is None)
    text = _all_text(stored)
    if name not in request.categorical:
        rows = np.array([cell == "NA" for cell in text.texts])[text.codes]
        if rows.any() and "na" not in marks:
            raise InputError(
                f"The trial column {name!r} has 'NA' in row {rows.argmax() + 1} of the data. "
                f"Pass missing=['NA'] if the trial is unknown there, or categorical=[{name!r}] if that is "
                "the name of a trial."
            )
        marks |= USUAL_MISSING | _DASHES
    return _text(source, Stored(text=text), marks)
