"""The `analyze` command."""

import gc
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from metamob_bayes import IPD, FitError, InputError
from metamob_bayes.cli import options as shared
from metamob_bayes.cli.options import option
from metamob_bayes.cli.settings_file import read_settings
from metamob_bayes.report.html.folder import require_room
from metamob_bayes.workflows.analysis import steps
from metamob_bayes.workflows.analysis.settings import OPTIONAL_STEPS

_REQUIRED = ("files", "treatment", "outcome", "covariates", "out")


def analyze(
    files: Annotated[
        list[Path] | None, typer.Argument(help=f"{shared.FORMATS} files with one row per participant.")
    ] = None,
    trial: shared.Trial = None,
    treatment: Annotated[str | None, option("The column of arms. Required.", "COLUMN")] = None,
    outcome: Annotated[str | None, option("The outcome column. Required.", "COLUMN")] = None,
    covariates: Annotated[
        str | None, option("Columns measured before randomization. Required.", "A,B,C")
    ] = None,
    out: Annotated[
        Path | None, option("The folder for the report, tables and models. Required.", "DIR")
    ] = None,
    better: Annotated[
        str | None,
        option(
            "lower or higher; for survival, later or sooner. Adds the rule and the probabilities of benefit."
        ),
    ] = None,
    threshold: Annotated[
        float | None, option("The least effect worth treating for, with its sign. By default, any benefit.")
    ] = None,
    config: Annotated[
        Path | None, option("A TOML file of these settings. Options override it.", "FILE")
    ] = None,
    overwrite: shared.Overwrite = False,
    control: shared.Control = None,
    family: shared.Family = None,
    event: shared.Event = None,
    event_value: shared.EventValue = None,
    periods: shared.Periods = None,
    exposure: shared.Exposure = None,
    link: shared.Link = None,
    weights: shared.Weights = None,
    offset: shared.Offset = None,
    adjust: Annotated[
        str | None,
        option("Covariates of the average effect and the tree. By default all, data allowing.", "A,B,C"),
    ] = None,
    imputations: Annotated[int | None, option("By default 5 to 20, by the share of incomplete rows.")] = None,
    replicates: Annotated[
        int | None, option("Bootstrap resamples; by default 100, or 25 in large data.")
    ] = None,
    method: Annotated[
        str | None, option("Of the effect model: lasso (the default, but in large data), mpl or boosting.")
    ] = None,
    prior: shared.Prior = None,
    split_on: Annotated[
        str | None, option("effect (the default), or any change in baseline or effect.")
    ] = None,
    alpha: Annotated[float | None, option("The level of each node's test; 0.05 by default.")] = None,
    min_size: Annotated[int | None, option("The fewest people in a subgroup; 20 by default.")] = None,
    max_depth: shared.MaxDepth = None,
    residual: Annotated[str | None, option("common (the default) or by-trial residual variance.")] = None,
    seed: Annotated[int | None, option("Seeds all that is random; 0 by default.")] = None,
    skip: Annotated[str | None, option(f"Steps to leave out: {', '.join(OPTIONAL_STEPS)}.", "A,B,C")] = None,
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
) -> None:
    """Analyse the trials from audit to treatment rule, and write an HTML report with its tables and models."""
    options = shared.parsed(locals())
    keys = [name for name in analyze.__annotations__ if name not in ("config", "overwrite", "return")]
    options = (read_settings(options.pop("config"), keys) if config else {}) | options
    if lacking := [name for name in _REQUIRED if name not in options]:
        names = ", ".join("a data file" if name == "files" else f"--{name}" for name in lacking)
        print(
            f"Error: analyze needs {names}, on the command line or in --config. See --help.", file=sys.stderr
        )
        raise typer.Exit(2)
    require_room(options["out"].expanduser(), overwrite)
    if not options["covariates"]:
        raise InputError("--covariates names no column. Give the columns measured before randomization.")
    write_analysis(
        shared.read_files(options, [*options["covariates"], *options.get("adjust", ())]), **options
    )


def write_analysis(ipd: IPD, out: Path, overwrite: bool, **options: Any) -> None:
    gc.enable()
    analysis = steps.analyze(ipd, **options)
    if not (analysis.average or analysis.tree or analysis.effect_model or analysis.risk_model):
        raise FitError(f"No model could be fitted. {analysis.not_run['average']}")
    print("Writing the report", file=sys.stderr)
    report = analysis.write(out, overwrite=overwrite)
    print(f"{analysis}\n\nThe report is {report}")
