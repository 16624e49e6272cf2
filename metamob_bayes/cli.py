"""The `metamob-bayes` command."""

import gc
import importlib.metadata
import re
import sys
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from metamob_bayes import IPD, InputError, MetamobError, metamob, read_ipd, simulate

app = typer.Typer(
    help="Learn who benefits from a treatment, from the participant data of a few randomized trials.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def option(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar)


def _show_version(asked: bool) -> None:
    if asked:
        print(importlib.metadata.version("metamob-bayes"))
        raise typer.Exit


@app.callback()
def _common(
    _version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    pass


@app.command()
def tree(
    files: Annotated[
        list[Path],
        typer.Argument(
            help="CSV, TSV, Excel, SPSS, Stata, SAS or Parquet files with one row per participant."
        ),
    ],
    treatment: Annotated[str, option("The column of arms.", "COLUMN")],
    outcome: Annotated[str, option("The outcome column.", "COLUMN")],
    moderators: Annotated[str, option("The columns to split on.", "A,B,C")],
    trial: Annotated[
        str | None, option("The column of trials or centres. Left out, each file is a trial.", "COLUMN")
    ] = None,
    adjust: Annotated[str, option("Covariates with one coefficient across subgroups.", "A,B,C")] = "",
    control: Annotated[str | None, option("The control arm, unless arms are 0 and 1.", "LABEL")] = None,
    family: Annotated[str | None, option("gaussian, binomial, poisson or survival.")] = None,
    event: Annotated[str | None, option("For survival, the column that marks events.", "COLUMN")] = None,
    event_value: Annotated[str | None, option("The label that counts as an event.", "LABEL")] = None,
    periods: Annotated[str, option("For survival, the times at which periods end.", "T1,T2,T3")] = "",
    exposure: Annotated[str | None, option("For counts, the column of time at risk.", "COLUMN")] = None,
    link: Annotated[str | None, option("For events, logit (the default) or cloglog.")] = None,
    weights: Annotated[str | None, option("A column of frequency weights.", "COLUMN")] = None,
    offset: Annotated[str | None, option("A column added to the linear predictor.", "COLUMN")] = None,
    model: Annotated[str, option("metamob-si, metamob-ri, mob-ri or mob.")] = "metamob-si",
    method: Annotated[str, option("mpl, reml, ml or pql; lasso or boosting select among --adjust.")] = "mpl",
    test: Annotated[str | None, option("within-trial (the default, except for mob) or classic.")] = None,
    split_on: Annotated[
        str, option("any, or effect to split only where the treatment effect changes.")
    ] = "any",
    residual: Annotated[str, option("common or by-trial residual variance.")] = "common",
    alpha: Annotated[float, option("The level of each node's test.")] = 0.05,
    min_size: Annotated[int, option("The fewest people in a subgroup.")] = 20,
    max_depth: Annotated[int | None, option("The most splits above a subgroup.")] = None,
    categorical: Annotated[str, option("Columns whose numbers are labels.", "A,B,C")] = "",
    numeric: Annotated[str, option("Columns with value labels whose codes are numbers.", "A,B,C")] = "",
    ordered: Annotated[
        list[str] | None, option("A column's levels in order. Repeatable.", "COLUMN=A,B,C")
    ] = None,
    recode: Annotated[
        list[str] | None, option("New values for a column's labels. Repeatable.", "COLUMN=OLD:NEW,...")
    ] = None,
    sheet: Annotated[
        list[str] | None, option("A workbook's sheet. Repeat it if each trial has a sheet.", "NAME")
    ] = None,
    catalog: Annotated[Path | None, option("The SAS catalogue of value labels.", "FILE")] = None,
    missing: Annotated[str, option("Further codes for a missing value, such as -99.", "A,B,C")] = "",
    decimal: Annotated[str | None, option("The decimal mark, if the file leaves it in doubt.")] = None,
    encoding: Annotated[str | None, option("The text encoding; UTF-8 unless the file declares one.")] = None,
    device: Annotated[str, option("cpu or gpu.")] = "cpu",
) -> None:
    """Grow a subgroup tree from one or more files, and print it."""
    _progress(f"Reading {', '.join(map(str, files))}")
    ipd = read_ipd(
        files,
        trial=trial,
        treatment=treatment,
        outcome=outcome,
        control=control,
        family=family,
        event=event,
        event_value=event_value,
        periods=[_time(item) for item in _items(periods)] or None,
        exposure=exposure,
        weights=weights,
        offset=offset,
        columns=[*_items(moderators), *_items(adjust)],
        categorical=_items(categorical),
        numeric=_items(numeric),
        recode=_changes(recode or []),
        sheet=sheet,
        catalog=catalog,
        ordered=dict(map(_levels_in_order, ordered or ())),
        missing=_items(missing),
        decimal=decimal,
        encoding=encoding,
    )
    _print_tree(
        ipd,
        _items(moderators),
        adjust=_items(adjust),
        link=link,
        model=model,
        method=method,
        test=test,
        split_on=split_on,
        residual=residual,
        alpha=alpha,
        min_size=min_size,
        max_depth=max_depth,
        device=device,
    )


@app.command()
def demo(seed: Annotated[int, option("Seeds the simulation.")] = 0) -> None:
    """Grow a tree on three simulated trials whose true subgroups are known."""
    frame = simulate("a", n=1200, trials=3, seed=seed)
    print(
        "Three simulated trials with 15 candidate moderators. The true tree splits at x2 <= 30, then at\n"
        "x1 <= 17 on the left and x5 <= 63 on the right. Its average effects are -5, 0, 5 and 0.\n"
    )
    ipd = IPD(frame.round(2), trial="trial", treatment="treat", outcome="y")
    _print_tree(ipd, [f"x{number}" for number in range(1, 16)])


def main() -> None:
    # The process is short, and searching it for garbage would add a quarter of a second to compiling.
    gc.freeze()
    gc.disable()
    cast("Any", sys.stdout).reconfigure(errors="backslashreplace")
    try:
        app()
    except MetamobError as error:
        print(f"Error: {_in_command_terms(str(error))}", file=sys.stderr)
        sys.exit(1)


def _print_tree(ipd: IPD, moderators: list[str], **options: Any) -> None:
    _progress("Growing the tree (the first run compiles for a few seconds)")
    print(metamob(ipd, moderators, **options))


def _progress(step: str) -> None:
    if sys.stderr.isatty():
        print(f"{step}...", file=sys.stderr)


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _time(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"--periods has {text!r}. Give numbers, as in --periods 6,12,24.") from None


def _levels_in_order(text: str) -> tuple[str, list[str]]:
    column, equals, levels = text.partition("=")
    if not equals:
        raise InputError(f"--ordered {text!r} names no levels. Write it as --ordered {text}=low,middle,high.")
    return column.strip(), _items(levels)


def _changes(options: list[str]) -> dict[str, dict[str, str]]:
    changes: dict[str, dict[str, str]] = {}
    for text in options:
        column, _, listed = text.partition("=")
        pairs = [item.partition(":") for item in _items(listed)]
        if not pairs or not all(colon for _, colon, _ in pairs):
            raise InputError(
                f"--recode {text!r} is incomplete. Write it as --recode {column}=OLD:NEW,OLD:NEW."
            )
        changes.setdefault(column.strip(), {}).update({old: new for old, _, new in pairs})
    return changes


def _in_command_terms(message: str) -> str:
    """Messages name Python's keywords. Here those are options."""
    keywords = "|".join(tree.__annotations__)
    message = message.replace(" with columns=", "")  # The command reads only the columns that it uses.

    def as_option(found: re.Match[str]) -> str:
        return f"--{found[1].replace('_', '-')}{' ' * bool(found[2])}{found[2].strip('[]')}"

    return re.sub(rf"(?<![\w'])({keywords})=(\[[^\]]*\]|[^\s,.;:)]?)", as_option, message).replace(
        " of read_ipd", ""
    )
