"""Multilevel multiple imputation by chained equations."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.data import IPD, Imputations
from metamob_bayes.data.columns import Codes, Floats, as_names, column_of, listing
from metamob_bayes.data.filled import FilledColumn, FilledOutcome
from metamob_bayes.data.imputations import impute_again
from metamob_bayes.data.labels import label_of
from metamob_bayes.engine.imputation.chain import run_chain
from metamob_bayes.errors import FitError, InputError
from metamob_bayes.models.arguments import require_batch, require_number
from metamob_bayes.models.imputation.layout import lay_out
from metamob_bayes.models.imputation.ordering import in_order
from metamob_bayes.models.imputation.variables import People, Variable, people_of, variables_of
from metamob_bayes.numerics.batches import run_replicates, stream

MAX_IMPUTATIONS = MAX_CYCLES = 10_000
MAX_IMPUTED_CELLS = 250_000_000
_CHAINS, _TRIAL_VALUES = 0, 1


def impute(
    ipd: IPD,
    columns: Sequence[str],
    m: int = 100,
    seed: int = 0,
    *,
    cycles: int = 10,
    workers: int | None = None,
) -> Imputations:
    """Fill in the outcome and `columns`, `m` times over, with regard to trial and arm.

    Args:
        ipd: The data. A survival outcome helps to predict the columns, but is not itself imputed.
        columns: Every covariate and moderator of the later analyses, complete or not, and any auxiliary
            variables that predict the missing values.
        m: The number of imputations.
        seed: Imputation i depends on the data, the seed and i alone.
        cycles: Passes over the columns in each imputation. The summary says if more are needed.
        workers: Threads to use; by default, one for each core.
    """
    if not isinstance(ipd, IPD):
        raise InputError(
            f"impute takes an IPD, not a value of type {type(ipd).__name__}. "
            "Name the roles first: IPD(frame, trial=..., treatment=..., outcome=...)."
        )
    require_number("m", m, 2, MAX_IMPUTATIONS, whole=True)
    require_number("cycles", cycles, 1, MAX_CYCLES, whole=True)
    require_batch(seed, workers)
    m, seed, cycles = int(m), int(seed), int(cycles)
    names = tuple(name for name in as_names(columns) if name not in ipd.roles.by_column())
    people = people_of(ipd)
    people, variables, labels = in_order(people, variables_of(ipd, names, people))
    _refuse_too_many_cells(variables, m)

    drawn = {
        variable.name: _by_trial(variable, people, m, seed, place)
        for place, variable in enumerate(variables)
        if variable.model == "by trial" and not variable.hidden and len(variable.holes)
    }
    modelled = [place for place, variable in enumerate(variables) if variable.model != "by trial"]
    chained, traces = _chained(
        people, [variables[at] for at in modelled], [labels[at] for at in modelled], m, seed, cycles, workers
    )
    drawn |= chained
    by_name = {variable.name: variable for variable in variables}
    filled = {
        name: _filled(column_of(ipd._coded.frame, name), by_name[name], people, drawn[name])
        for name in (ipd.roles.outcome, *names)
        if name in drawn
    }
    traces = {name: traces[name] for name in filled if name in traces}
    outcome = FilledOutcome(np.zeros(0, np.intp), {})
    if (name := ipd.roles.outcome) in filled:
        cells = filled[name].cells.astype(float) if ipd.family != "binomial" else drawn[name]
        outcome = FilledOutcome(filled[name].rows, {"values": np.asarray(cells).reshape(m, -1)})
    return Imputations(ipd, names, {"m": m, "seed": seed, "cycles": cycles}, filled, outcome, traces)


@impute_again.register
def _(_: Imputations, ipd: IPD, options: Mapping[str, Any]) -> Imputations:
    return impute(ipd, **options)


def _refuse_too_many_cells(variables: list[Variable], m: int) -> None:
    holes = sum(len(variable.holes) for variable in variables)
    if holes * m > MAX_IMPUTED_CELLS:
        raise InputError(
            f"m={m} imputations of {holes:,} cells pass the limit of {MAX_IMPUTED_CELLS:,} values. "
            "Use a smaller m, or fewer columns."
        )


def _by_trial(variable: Variable, people: People, m: int, seed: int, place: int) -> Floats:
    """A column that describes whole trials: the trial's own value, or else that of a random other trial."""
    known = np.full(people.trial.max() + 1, np.nan)
    np.fmax.at(known, people.trial, variable.values)
    absent = np.isnan(known)
    values = np.tile(known, (m, 1))
    for index in range(m):
        values[index, absent] = stream(seed, _TRIAL_VALUES, place, index).choice(known[~absent], absent.sum())
    return values[:, people.trial[variable.holes]]


def _chained(
    people: People,
    variables: list[Variable],
    labels: list[Floats],
    m: int,
    seed: int,
    cycles: int,
    workers: int | None,
) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """Each column's values as [imputations, holes], and their mean and SD as [imputations, cycles, 2]."""
    if not any(len(variable.holes) for variable in variables if not variable.hidden):
        return {}, {}
    problem, targets = lay_out(people, variables, labels)
    targets = [target for target in targets if not target.variable.hidden]
    drawn = {target.variable.name: np.empty((m, len(target.holes))) for target in targets}
    traces = {name: np.empty((m, cycles, 2)) for name in drawn}

    def chain(index: int) -> None:
        for cycle, values in enumerate(run_chain(problem, cycles, stream(seed, _CHAINS, index))):
            if not np.isfinite(values).all():
                failed = [t.variable.name for t in targets if not np.isfinite(values[t.equations]).all()]
                raise FitError(
                    f"Imputation {index + 1} has no finite values for {listing(failed)}. "
                    "Look for extreme values with ipd.audit()."
                )
            for target in targets:
                found = drawn[target.variable.name][index] = target.decode(values)
                traced = found == target.labels[0] if target.is_nominal else found
                traces[target.variable.name][index, cycle] = traced.mean(), traced.std()

    run_replicates(chain, m, "Imputing", workers=workers)
    return drawn, traces


def _filled(column: pd.Series, variable: Variable, people: People, drawn: Floats) -> FilledColumn:
    """The drawn values in the column's own type. Labels are copied from a row that has them."""
    rows, values = people.rows[variable.holes], drawn.ravel()
    if variable.model not in ("scale", "count"):
        return FilledColumn(column, rows, column.array.take(_examples(column, variable, people, values)))
    if isinstance(column.dtype, pd.StringDtype):
        return FilledColumn(column, rows, pd.array([label_of(value) for value in values], dtype=column.dtype))
    if isinstance(column.dtype, pd.CategoricalDtype):
        # An outcome stored as categories of numbers.
        column = column.astype(float)
    return FilledColumn(column, rows, pd.Series(values, copy=False).astype(column.dtype).array)


def _examples(column: pd.Series, variable: Variable, people: People, codes: Floats) -> Codes:
    """For each code, a row with its most frequent spelling, which therefore stays the most frequent."""
    support, found = variable.support, []
    for code in support:
        rows = people.rows[variable.values == code]
        spellings = pd.factorize(column.array.take(rows))[0]
        found.append(rows[np.argmax(spellings == np.bincount(spellings).argmax())])
    return np.array(found)[np.searchsorted(support, codes)]
