"""The options that commands share, and their text as Python's arguments."""

import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from metamob_bayes import IPD, InputError, read_ipd
from metamob_bayes.workflows.outputs import writing

FORMATS = "CSV, TSV, Excel, SPSS, Stata, SAS or Parquet"


def option(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar)


Trial = Annotated[
    str | None, option("The column of trials or centres. Left out, each file is a trial.", "COLUMN")
]
Control = Annotated[str | None, option("The control arm, unless arms are 0 and 1.", "LABEL")]
Family = Annotated[str | None, option("gaussian, binomial, poisson or survival.")]
Event = Annotated[str | None, option("For survival, the column that marks events.", "COLUMN")]
EventValue = Annotated[str | None, option("The label that counts as an event.", "LABEL")]
Periods = Annotated[str | None, option("For survival, the times at which periods end.", "T1,T2,T3")]
Exposure = Annotated[str | None, option("For counts, the column of time at risk.", "COLUMN")]
Link = Annotated[str | None, option("For events, logit (the default) or cloglog.")]
Weights = Annotated[str | None, option("A column of frequency weights.", "COLUMN")]
Offset = Annotated[str | None, option("A column added to the linear predictor.", "COLUMN")]
Prior = Annotated[str | None, option("A preset, or a TOML file, for the effect's variation.", "NAME")]
MaxDepth = Annotated[int | None, option("The most splits above a subgroup.")]
Categorical = Annotated[str | None, option("Columns whose numbers are labels.", "A,B,C")]
Numeric = Annotated[str | None, option("Columns with value labels whose codes are numbers.", "A,B,C")]
Ordered = Annotated[list[str] | None, option("A column's levels in order. Repeatable.", "COLUMN=A,B,C")]
Recode = Annotated[
    list[str] | None, option("New values for a column's labels. Repeatable.", "COLUMN=OLD:NEW,...")
]
Sheets = Annotated[
    list[str] | None, option("A workbook's sheet. Repeat it if each trial has a sheet.", "NAME")
]
Catalog = Annotated[Path | None, option("The SAS catalogue of value labels.", "FILE")]
Missing = Annotated[str | None, option("Further codes for a missing value, such as -99.", "A,B,C")]
Trusted = Annotated[str | None, option("Columns in which a value such as 999 is real.", "A,B,C")]
Decimal = Annotated[str | None, option("The decimal mark, if the file leaves it in doubt.")]
Encoding = Annotated[str | None, option("The text encoding; UTF-8 unless the file declares one.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what an earlier run wrote there.")]


def items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _times(text: str) -> list[float] | None:
    try:
        return [float(item) for item in items(text)] or None
    except ValueError:
        raise InputError(f"--periods has {text!r}. Give numbers, as in --periods 6,12,24.") from None


def _levels_in_order(options: list[str]) -> dict[str, list[str]]:
    ordered = {}
    for text in options:
        column, equals, levels = text.partition("=")
        if not equals:
            raise InputError(
                f"--ordered {text!r} names no levels. Write it as --ordered {text}=low,middle,high."
            )
        ordered[column.strip()] = items(levels)
    return ordered


def _changes(options: list[str]) -> dict[str, dict[str, str]]:
    changes: dict[str, dict[str, str]] = {}
    for text in options:
        column, _, listed = text.partition("=")
        pairs = [item.partition(":") for item in items(listed)]
        if not pairs or not all(colon for _, colon, _ in pairs):
            raise InputError(
                f"--recode {text!r} is incomplete. Write it as --recode {column}=OLD:NEW,OLD:NEW."
            )
        changes.setdefault(column.strip(), {}).update({old: new for old, _, new in pairs})
    return changes


LISTS = ("covariates", "moderators", "adjust", "categorical", "numeric", "missing", "trusted", "skip", "id")
_PARSERS: dict[str, Callable[[Any], Any]] = dict.fromkeys(LISTS, items) | {
    "periods": _times,
    "ordered": _levels_in_order,
    "recode": _changes,
}


def parsed(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Without those that were left out."""
    given = {name: value for name, value in arguments.items() if value not in (None, [], ())}
    return {name: _PARSERS[name](value) if name in _PARSERS else value for name, value in given.items()}


def read_files(options: dict[str, Any], columns: list[str]) -> IPD:
    """The files and the options of `read_ipd` are taken out of `options`."""
    files = options.pop("files")
    for stray in files[1:] if isinstance(files, list) else ():
        if not stray.suffix and not os.path.lexists(stray.expanduser()):
            raise InputError(
                f"There is no file {str(stray)!r}. If it is part of a list, join the list with commas and no "
                "spaces, as in age,sex."
            )
    on_terminal(f"Reading {', '.join(map(str, files))}")
    reading = {name: options.pop(name) for name in read_ipd.__annotations__ if name in options}
    return read_ipd(files, columns=columns, **reading)


def on_terminal(step: str) -> None:
    if sys.stderr.isatty():
        print(f"{step}...", file=sys.stderr)


def write_file(text: str, out: Path, overwrite: bool = True) -> None:
    with writing(out, overwrite) as file:
        file.write(text.encode())
