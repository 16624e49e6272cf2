"""The sample of each imputation: the same people, trials and codings in all of them."""

import dataclasses
import operator
from collections.abc import Iterator, Sequence

import numpy as np

from metamob_bayes.data import IPD, Imputations, Sample, select
from metamob_bayes.data.columns import Mask, as_names, listing
from metamob_bayes.errors import InputError
from metamob_bayes.models.arrays import periods_with_events
from metamob_bayes.models.eligibility import randomized

Data = IPD | Imputations


def table_of(data: Data) -> IPD:
    """The data as they were observed."""
    return data.incomplete if isinstance(data, Imputations) else data


def first_sample(data: Data, required: Sequence[str] = (), optional: Sequence[str] = ()) -> Sample:
    """The sample of an IPD, or of the first imputation, which sets the codings for the others."""
    if not isinstance(data, Imputations):
        return select(data, required, optional)
    ipd = data[0]
    # Survival outcomes are not imputed, so those who lack one are left out and counted, as in a plain fit.
    if ipd.family != "survival":
        _refuse_holes(ipd.roles.outcome, np.isnan(ipd._coded.outcome.values[randomized(ipd._coded)]))
    whole = select(ipd, (), [*as_names(required), *as_names(optional)])
    for name in as_names(required):
        _refuse_holes(name, np.isnan(whole.values[name]))
    known = {*data.columns, *ipd.roles.by_column()}
    if data._traces and (unknown := [name for name in whole.codings if name not in known]):
        raise InputError(
            f"The values were imputed without {listing(unknown)}, as if unrelated to them, which would pull the "
            "model's estimates towards zero. Name every column of the model in impute, complete or not."
        )
    return whole


def completed_sample(imputations: Imputations, index: int, first: Sample) -> Sample:
    """`first`, with the values of another imputation."""
    table, kept, index = imputations.incomplete._coded, first.kept, operator.index(index) % len(imputations)
    outcome, position = imputations._outcome.completed(table.outcome, index), np.cumsum(kept) - 1
    known = ~np.isnan(outcome.values)
    if not known[kept].all() or (known & ~kept & randomized(table)).any():
        raise InputError(
            f"Imputation {index} has a usable {imputations.roles.outcome!r} for other people than the first "
            "has, so they cannot be pooled. Impute follow-up times above 0."
        )
    values = {name: first.values[name] for name in first.codings}
    for name, column in imputations._filled.items():
        if name in values:
            holes = kept[column.rows]
            values[name] = values[name].copy()
            values[name][position[column.rows[holes]]] = first.codings[name].of(column.imputed(index, holes))
    return dataclasses.replace(
        first,
        outcome=outcome.values[kept],
        event=None if outcome.event is None else outcome.event[kept],
        last_share=None if outcome.last_share is None else outcome.last_share[kept],
        values=values,
    )


def completed_samples(imputations: Imputations, first: Sample) -> Iterator[Sample]:
    return (completed_sample(imputations, index, first) for index in range(len(imputations)))


def imputed_rows(imputations: Imputations, first: Sample) -> Mask:
    """The sample's people who have an imputed outcome, or an imputed value in one of its columns."""
    imputed = np.zeros(len(first.kept), bool)
    imputed[imputations._outcome.rows] = True
    for name in first.codings.keys() & imputations._filled:
        imputed[imputations._filled[name].rows] = True
    return imputed[first.kept]


def observed_part(data: Data, first: Sample, name: str) -> Sample:
    """With no weight on those whose value of `name` is imputed, so that no one imputation sets its knots."""
    if not isinstance(data, Imputations):
        return first
    observed = data.incomplete._coded.frame[name].notna().to_numpy()[first.kept]
    return dataclasses.replace(first, weight=first.weight * observed) if observed.any() else first


def live_periods(data: Data, first: Sample) -> tuple[int, ...]:
    """The survival periods with an event in any imputation."""
    if first.event is None:
        return ()
    bare = dataclasses.replace(first, codings={})
    samples = completed_samples(data, bare) if isinstance(data, Imputations) else [first]
    return tuple(sorted({period for sample in samples for period in periods_with_events(sample).tolist()}))


def _refuse_holes(name: str, holes: Mask) -> None:
    if holes.any():
        raise InputError(
            f"Column {name!r} is still missing in {holes.sum():,} of the rows, since the imputations do not "
            "cover it, and the model would lose those people. Impute it along with the other columns, leave "
            "it out of the model, or drop those rows before imputing."
        )
