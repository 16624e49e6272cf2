"""A fitted model's arrays, with its subgroups and selected terms taken as given."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np

from metamob_bayes.data.columns import Floats, Mask
from metamob_bayes.engine.rows import Rows, Structure
from metamob_bayes.errors import InputError
from metamob_bayes.models.arrays import engine_rows
from metamob_bayes.models.predictor import Indices
from metamob_bayes.models.result import Model
from metamob_bayes.numerics.buckets import padded
from metamob_bayes.numerics.devices import find_device


class Settled(NamedTuple):
    """A model with its subgroups and its selected terms taken as given, and no penalty on those terms."""

    structure: Structure
    rows: Rows
    subgroup: Any  # by person, padded
    device: jax.Device


def settle(fit: Model) -> Settled:
    if fit._estimates.by_subgroup is not None:
        raise InputError(
            "This is for one set of random effects, and each of the tree's subgroups has its own. "
            "Pass tree.refit(heterogeneity='shared'), or see posterior(tree)."
        )
    structure = dataclasses.replace(fit._specification.structure, selection=None, path_points=0)
    rows = engine_rows(structure, fit._sample, fit._specification.design, fit._specification.live_periods)
    rows = rows._replace(covariates=rows.covariates * selected(fit))
    subgroup = padded(places(fit).astype(np.int32), len(rows.people.trial))
    return Settled(structure, rows, subgroup, find_device(fit.options["device"]))


def selected(fit: Model) -> Mask:
    """Which of the engine's covariate columns are in the model."""
    path = fit._estimates.path
    return np.asarray(fit._estimates.kept if path is None else path.slopes[path.chosen] != 0)


def places(fit: Model) -> Indices:
    return fit._places(fit._sample.values, len(fit._sample.trial))


def arm_gap_weights(cell_weights: Any) -> Floats:
    """From the weights of the arms, along the last axis, those of their differences."""
    control, treated = np.moveaxis(np.asarray(cell_weights), -1, 0)
    return control * treated / np.maximum(control + treated, 1e-300)
