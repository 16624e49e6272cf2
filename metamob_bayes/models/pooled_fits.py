"""Fit one specified model in every imputation."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from metamob_bayes.data import Imputations, Sample
from metamob_bayes.errors import FitError
from metamob_bayes.models.completed import completed_sample
from metamob_bayes.models.design_rows import rows_of
from metamob_bayes.models.fitting import Fitted, fit_sample, require_usable
from metamob_bayes.models.majority import selection_shares, without_minority
from metamob_bayes.models.nodes import Node
from metamob_bayes.models.pool import Pool
from metamob_bayes.models.predictor import Indices
from metamob_bayes.models.specification import Specification
from metamob_bayes.numerics.batches import run_replicates


def fit_imputations(
    imputations: Imputations,
    first: Sample,
    specification: Specification,
    options: Mapping[str, Any],
    root: Node | None = None,
) -> Pool:
    """`root` places each imputation's people in a tree's subgroups."""

    def each(task: Callable[[int, Sample, Indices | None], Fitted], label: str) -> tuple[Fitted, ...]:
        def attempt(index: int) -> Fitted | FitError:
            sample = completed_sample(imputations, index, first)
            try:
                fitted = task(index, sample, root.place(sample.values, len(sample.trial)) if root else None)
                require_usable(*fitted, sample, imputations.roles.outcome)
            except FitError as error:
                return error.with_traceback(None)
            return fitted

        return _all_or_error(run_replicates(attempt, len(imputations), label))

    def fit(_: int, sample: Sample, place: Indices | None) -> Fitted:
        own = specification
        if own.design.trial_means is not None:
            own = dataclasses.replace(own, design=own.design.within_trials(sample))
        fitted = fit_sample(own, rows_of(own, sample, options), sample, options, place)
        # A path's covariance is never reported, and is the largest of the arrays.
        return Fitted(fitted[0], fitted[1]._replace(covariance=None)) if own.structure.selection else fitted

    while True:
        own = each(fit, "Fitting imputations")
        kept = np.array([fitted.estimates.kept for fitted in own])
        if (kept == kept[0]).all():
            break
        # The other coefficients would not mean the same with and without a column.
        barred = {*specification.barred, *np.flatnonzero(kept.any(0) & ~kept.all(0)).tolist()}
        specification = dataclasses.replace(specification, barred=tuple(sorted(barred)))
    if not specification.structure.selection:
        return Pool(imputations, own, own, None)
    shares = selection_shares(own)
    members = each(
        lambda index, sample, place: without_minority(own[index], shares, sample, options, place),
        "Applying the majority rule",
    )
    return Pool(imputations, own, members, shares)


def _all_or_error(results: list[Fitted | FitError]) -> tuple[Fitted, ...]:
    """To pool only the fits that succeed would bias the result."""
    failed = [index for index, result in enumerate(results) if isinstance(result, FitError)]
    if failed:
        raise FitError(
            f"The fit failed in {len(failed)} of {len(results)} imputations, so they cannot be pooled. "
            f"In imputation {failed[0]}: {results[failed[0]]}"
        )
    return tuple(result for result in results if isinstance(result, Fitted))
