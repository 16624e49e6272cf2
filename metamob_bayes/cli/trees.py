"""The `tree` and `demo` commands."""

from pathlib import Path
from typing import Annotated, Any

import typer

from metamob_bayes import IPD, metamob, simulate
from metamob_bayes.cli import options as shared
from metamob_bayes.cli.analyze import write_analysis
from metamob_bayes.cli.options import option
from metamob_bayes.report.html.folder import require_room


def tree(
    files: Annotated[
        list[Path], typer.Argument(help=f"{shared.FORMATS} files with one row per participant.")
    ],
    treatment: Annotated[str, option("The column of arms.", "COLUMN")],
    outcome: Annotated[str, option("The outcome column.", "COLUMN")],
    moderators: Annotated[str, option("The columns to split on.", "A,B,C")],
    trial: shared.Trial = None,
    adjust: Annotated[str, option("Covariates with one coefficient across subgroups.", "A,B,C")] = "",
    control: shared.Control = None,
    family: shared.Family = None,
    event: shared.Event = None,
    event_value: shared.EventValue = None,
    periods: shared.Periods = None,
    exposure: shared.Exposure = None,
    link: shared.Link = None,
    weights: shared.Weights = None,
    offset: shared.Offset = None,
    model: Annotated[str, option("metamob-si, metamob-ri, mob-ri or mob.")] = "metamob-si",
    method: Annotated[str, option("mpl, reml, ml or pql; lasso or boosting select among --adjust.")] = "mpl",
    prior: shared.Prior = None,
    test: Annotated[str | None, option("within-trial (the default, except for mob) or classic.")] = None,
    split_on: Annotated[
        str, option("any, or effect to split only where the treatment effect changes.")
    ] = "any",
    residual: Annotated[str, option("common or by-trial residual variance.")] = "common",
    alpha: Annotated[float, option("The level of each node's test.")] = 0.05,
    min_size: Annotated[int, option("The fewest people in a subgroup.")] = 20,
    max_depth: shared.MaxDepth = None,
    categorical: shared.Categorical = None,
    numeric: shared.Numeric = None,
    ordered: shared.Ordered = None,
    recode: shared.Recode = None,
    sheet: shared.Sheets = None,
    catalog: shared.Catalog = None,
    missing: shared.Missing = None,
    trusted: shared.Trusted = None,
    decimal: shared.Decimal = None,
    encoding: shared.Encoding = None,
    device: Annotated[str, option("cpu or gpu.")] = "cpu",
) -> None:
    """Grow a subgroup tree from one or more files, and print it."""
    options = shared.parsed(locals())
    ipd = shared.read_files(options, [*options["moderators"], *options["adjust"]])
    _print_tree(ipd, **options)


def demo(
    seed: Annotated[int, option("Seeds the simulation.")] = 0,
    out: Annotated[Path | None, option("Also analyse the trials, and write the report here.", "DIR")] = None,
    overwrite: shared.Overwrite = False,
) -> None:
    """Grow a tree on three simulated trials whose true subgroups are known."""
    if out is not None:
        require_room(out.expanduser(), overwrite)
    frame = simulate("a", n=1200, trials=3, seed=seed)
    print(
        "Three simulated trials with 15 candidate moderators. The true tree splits at x2 <= 30, then at\n"
        "x1 <= 17 on the left and x5 <= 63 on the right. Its average effects are -5, 0, 5 and 0.\n"
    )
    ipd = IPD(frame.round(2), trial="trial", treatment="treat", outcome="y")
    moderators = [f"x{number}" for number in range(1, 16)]
    _print_tree(ipd, moderators)
    if out is not None:
        print(flush=True)
        # The same tree as above, whose program is now compiled.
        write_analysis(
            ipd, out, overwrite, covariates=moderators, better="lower", split_on="any", adjust=[], seed=seed
        )


def _print_tree(ipd: IPD, moderators: list[str], **options: Any) -> None:
    shared.on_terminal("Growing the tree (the first run compiles for a few seconds)")
    print(metamob(ipd, moderators, **options))
