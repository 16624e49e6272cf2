"""What these workflows share: their results' manners, and a fitted model's arrays."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from metamob_bayes.data.columns import Floats, Mask
from metamob_bayes.display import Displayed
from metamob_bayes.engine.rows import Rows, Structure
from metamob_bayes.errors import InputError
from metamob_bayes.models.arrays import engine_rows
from metamob_bayes.models.predictor import Indices
from metamob_bayes.models.result import Model
from metamob_bayes.models.risk import FirstStage
from metamob_bayes.numerics.buckets import padded
from metamob_bayes.numerics.compilation import find_device


@dataclass(frozen=True, repr=False, eq=False)
class Tabled(Displayed):
    """A result whose main part is a table."""

    _table: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        return self._table.copy()


def require_fit(function: str, fit: object) -> None:
    if isinstance(fit, FirstStage):
        raise InputError(f"A first stage is blind to the arms. Give {function} its risk model.")
    if not isinstance(fit, Model):
        hint = " Instead, pass its .fit." * isinstance(getattr(fit, "fit", None), Model)
        raise InputError(
            f"{function} needs a fitted model or tree, not a value of type {type(fit).__name__}.{hint}"
        )


def with_ratios(table: pd.DataFrame, ratio_name: str | None) -> pd.DataFrame:
    if ratio_name is None:
        return table
    with np.errstate(over="ignore"):
        ratios = np.exp(table[["effect", "lower", "upper"]].to_numpy(float)).T
    return table.assign(ratio=ratios[0], ratio_lower=ratios[1], ratio_upper=ratios[2])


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
