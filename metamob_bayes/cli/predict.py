"""The `predict` command."""

import os
import sys
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

from metamob_bayes import InputError
from metamob_bayes.cli import options as shared
from metamob_bayes.cli.options import option
from metamob_bayes.cli.scoring import columns_for, refuse_extremes, scores
from metamob_bayes.data.files.people import read_people
from metamob_bayes.report.safe_csv import csv_text
from metamob_bayes.workflows.outputs import require_free
from metamob_bayes.workflows.saving.files import load


def predict(
    model: Annotated[Path, typer.Argument(help="A saved model, such as DIR/models/effect_model.metamob.")],
    file: Annotated[Path, typer.Argument(help=f"A {shared.FORMATS} file with one row per person.")],
    id: Annotated[str, option("Columns to copy to the output, such as a patient number.", "A,B,C")] = "",  # noqa: A002
    out: Annotated[Path | None, option("A CSV file to write. By default, standard output.", "FILE")] = None,
    overwrite: shared.Overwrite = False,
    better: Annotated[
        str | None, option("As in analyze. For a posterior, adds the probability of benefit.")
    ] = None,
    threshold: Annotated[
        float | None, option("The least difference that counts as a benefit, with its sign.")
    ] = None,
    time: Annotated[
        float | None, option("For survival, the end of the period by which events count.")
    ] = None,
    extrapolate: Annotated[
        bool, typer.Option("--extrapolate", help="Accept values far outside the fitted data.")
    ] = False,
    recode: shared.Recode = None,
    sheet: Annotated[str | None, option("A workbook's sheet.", "NAME")] = None,
    catalog: shared.Catalog = None,
    missing: shared.Missing = None,
    decimal: shared.Decimal = None,
    encoding: shared.Encoding = None,
) -> None:
    """Predict each new person's outcome in both arms, and their effect, as CSV in the order of the rows."""
    options = shared.parsed(locals())
    if out is not None:
        _refuse_inputs(out := out.expanduser(), model, file)
        require_free(out, overwrite)
    fit = load(model)
    reading = {name: options[name] for name in read_people.__kwdefaults__ or () if name in options}
    people, ids = read_people(file, *columns_for(fit), options["id"], **reading)
    if not extrapolate:
        refuse_extremes(fit, people)
    table = scores(fit, people, better, threshold, time)
    if clash := [name for name in ids if name in table]:
        raise InputError(
            f"The output has a column {clash[0]!r} of its own, so --id cannot copy one. Rename it."
        )
    first = ids if options["id"] else pd.DataFrame({"row": range(1, len(people) + 1)})
    text = csv_text(pd.concat([first, table], axis=1))
    if out is None:
        sys.stdout.write(text)
    else:
        shared.write_file(text, out, overwrite)


def _refuse_inputs(out: Path, *inputs: Path) -> None:
    if any(os.path.realpath(out) == os.path.realpath(path.expanduser()) for path in inputs):
        raise InputError(f"{out} is an input of this command. Name another file for the predictions.")
