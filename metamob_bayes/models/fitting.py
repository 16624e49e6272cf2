"""Fit a specified model to one sample, and refuse a fit that has nothing to report."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from metamob_bayes.data import Sample
from metamob_bayes.engine.estimates import Estimates, fit_model, fit_subgroups
from metamob_bayes.engine.rows import Rows
from metamob_bayes.errors import FitError
from metamob_bayes.families import Family
from metamob_bayes.models.design_rows import rows_of
from metamob_bayes.models.inference import require_trials_to_spare
from metamob_bayes.models.own_variances import with_own_variances
from metamob_bayes.models.predictor import Indices
from metamob_bayes.models.selection import BY_TRIALS, deviance_leaving_trials_out, refit_selected
from metamob_bayes.models.specification import Specification
from metamob_bayes.numerics.buckets import padded
from metamob_bayes.numerics.compilation import run
from metamob_bayes.numerics.devices import find_device
from metamob_bayes.numerics.status import Status


class Fitted(NamedTuple):
    specification: Specification
    estimates: Estimates


def fit_rows(
    specification: Specification, rows: Rows, options: Mapping[str, Any], place: Indices | None = None
) -> Estimates:
    """`place` is each person's subgroup, if there are any."""
    structure, prior, device = specification.structure, specification.prior, find_device(options["device"])
    if place is None:
        return run(fit_model, structure, prior, rows, device=device)
    subgroup = padded(place.astype(np.int32), len(rows.people.trial))
    return run(fit_subgroups, structure, prior, rows, subgroup, device=device)


def fit_sample(
    specification: Specification,
    rows: Rows,
    sample: Sample,
    options: Mapping[str, Any],
    place: Indices | None = None,
) -> Fitted:
    """With the tuning and the refit that a path may ask for."""
    structure, prior, device = specification.structure, specification.prior, find_device(options["device"])
    found = fit_rows(specification, rows, options, place)
    if rows.selection is not None and options["tuning"] == BY_TRIALS:
        held_out = deviance_leaving_trials_out(structure, prior, rows, sample, found, device)
        specification = dataclasses.replace(specification, held_out_deviance=tuple(held_out))
        rows = rows_of(specification, sample, options)
        found = fit_rows(specification, rows, options)
    if options.get("refit_selected"):
        found = refit_selected(structure, prior, rows, found, device)
    if place is not None and options["heterogeneity"] == "by-subgroup":
        found = with_own_variances(specification, rows, found, place, device)
    return Fitted(specification, found)


def require_usable(specification: Specification, found: Estimates, sample: Sample, outcome: str) -> None:
    if found.status == Status.NO_RESIDUAL_VARIATION:
        raise FitError(
            f"The model fits {outcome!r} exactly, so no variation is left to measure uncertainty by. "
            "Check that no column is a copy of the outcome, that there are more people than terms, and "
            "that weights count people."
        )
    subgroups = specification.structure.subgroups
    informed = found.se[subgroups : 2 * subgroups].any() or not sample.treated.any()
    if not (informed and np.isfinite(found.estimate + found.se + found.log_likelihood).all()):
        advice = (
            "Look for extreme values with ipd.audit()."
            if isinstance(specification.structure.family, Family)
            else "Check that the node model is a log-likelihood and not a loss, and that it is finite and "
            "smooth for every outcome."
        )
        raise FitError(f"The model of {outcome!r} has no finite estimates. {advice}")
    require_trials_to_spare(specification, found)
