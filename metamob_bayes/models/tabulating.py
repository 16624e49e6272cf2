"""A fitted model's estimates as tables of effects and coefficients."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.data import Sample
from metamob_bayes.data.columns import Floats, Mask
from metamob_bayes.engine.estimates import Estimates
from metamob_bayes.families import Family
from metamob_bayes.models.clinical_scales import absolute_effects, exposure_of, ratio_columns
from metamob_bayes.models.fitting import Fitted
from metamob_bayes.models.inference import inference
from metamob_bayes.models.likelihood_choice import ratio_name_of
from metamob_bayes.models.predicting import Predicting
from metamob_bayes.models.predictor import Indices, Predictor, predictor_of
from metamob_bayes.models.rubin import average


@dataclass(frozen=True, repr=False, eq=False)
class Tabulating(Predicting):
    """The half of a model that turns the engine's estimates into rows and columns."""

    _fit_again: Callable[..., Any]
    _options: Mapping[str, Any]
    _estimates: Estimates

    @property
    def ratio_name(self) -> str | None:
        """What the exponential of an effect is, for the families where it is a ratio."""
        family = self._family
        return None if family is None else ratio_name_of(family, self.ipd.family == "survival")

    @property
    def _has_interim(self) -> bool:
        return bool(self._options.get("interim"))

    @property
    def _family(self) -> Family | None:
        """The node model, if it is a built-in one."""
        family = self._specification.structure.family
        return family if isinstance(family, Family) else None

    @property
    def _members(self) -> Sequence[Fitted]:
        """The fits that are pooled, or the plain one alone."""
        return self._pool.members if self._pool else [Fitted(self._specification, self._estimates)]

    @functools.cached_property
    def _predictor(self) -> Predictor:
        fitted = Fitted(self._specification, self._estimates)
        return self._pool.predictor(fitted) if self._pool else predictor_of(*fitted)

    def _effect_columns(
        self,
        positions: Indices,
        places: Indices,
        among: Callable[[Sample], Mask] | None = None,
        widen: Callable[[Floats], Floats] | None = None,
    ) -> dict[str, Floats]:
        """The effects at the engine's `positions`, which belong to the subgroups at `places`, on every scale."""
        effect, se, lower, upper = inference(self._specification, self._estimates, positions).T
        if widen is not None:
            down, up = widen(np.array([effect - lower, upper - effect]))
            lower, upper = lower - down, upper + up
        columns = {
            "effect": effect,
            "se": se,
            "lower": lower,
            "upper": upper,
            "smd": effect / self._effect_unit,
        }
        if self.ratio_name is None:
            return columns
        specification = self._specification
        limits = np.zeros((2, specification.structure.subgroups))
        limits[:, places] = lower - effect, upper - effect
        periods = specification.periods_to_horizon
        parts = []
        for sample in self._samples():
            weighted = (
                sample if among is None else dataclasses.replace(sample, weight=sample.weight * among(sample))
            )
            per = exposure_of(self.ipd, sample)
            place = self._places(sample.values, len(per))
            if weighted.weight.any():
                parts.append(
                    absolute_effects(self._predictor, self._estimates, weighted, place, limits, periods, per)
                )
        absolute = {name: average([part[name] for part in parts]) for name in parts[0]}
        return columns | ratio_columns(columns) | {name: values[places] for name, values in absolute.items()}

    @property
    def _effect_unit(self) -> float:
        """One person's SD on the link scale, within subgroup, trial and arm. Effects over it are Cohen's d."""
        family, found = self._family, self._estimates
        if family is not None and family.latent_sd is not None:
            return family.latent_sd
        people = np.asarray(found.people)
        variance = float(found.sigma) ** 2 * np.average(found.trial_scale, weights=people.sum((0, 2)))
        if not self._specification.structure.linear:
            variance *= people.sum() / found.cells.weight.sum()
        # Adjusting for covariates makes an effect more precise, but no larger.
        return math.sqrt(
            variance + found.cells.covariate_squares.sum() / max(np.maximum(people - 1, 0).sum(), 1)
        )

    def _term_positions(self, leading: list[str]) -> tuple[Indices, "pd.Index[str]"]:
        """The engine's positions and the names of some `leading` terms, then of the design's kept ones."""
        names, first = self._specification.design.names, 2 * self._specification.structure.subgroups
        kept = np.flatnonzero(self._estimates.kept[: len(names)])
        positions = np.array([["intercept", "treatment"].index(name) for name in leading], np.intp)
        return np.concatenate([positions, first + kept]), pd.Index(
            leading + [names[term] for term in kept], dtype=object
        )

    def _pooling_table(self, leading: list[str]) -> pd.DataFrame:
        positions, index = self._term_positions(leading)
        table = self._require_pool().table(positions).set_axis(index)
        table.loc[self._coefficient_table(leading)["se"].isna(), ["df", "riv", "fmi"]] = np.nan
        return table

    def _coefficient_table(self, leading: list[str]) -> pd.DataFrame:
        positions, index = self._term_positions(leading)
        values = inference(self._specification, self._estimates, positions)
        if self._specification.structure.selection:
            # Only a treatment effect that no selected term changes is free of the selection.
            moderated = values[[name.startswith("treatment:") for name in index], 0].any()
            values[(index != "treatment") | moderated, 1:] = np.nan
        return pd.DataFrame(values, index=index, columns=_COLUMNS.copy(), copy=False)


_COLUMNS = pd.Index(["estimate", "se", "lower", "upper"])
