"""The people whom a model predicts for, and the averages over imputations and over what they lack."""

import copy
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Self

import numpy as np
import pandas as pd

from metamob_bayes.data import IPD, Coding, Imputations, Sample, as_frame
from metamob_bayes.data.columns import Floats, Mask, refuse_cells, unknown_column
from metamob_bayes.errors import InputError
from metamob_bayes.models.arguments import require_choice
from metamob_bayes.models.completed import completed_sample, completed_samples
from metamob_bayes.models.extremes import Extent, warn_of_extremes
from metamob_bayes.models.filling import DRAWS, CovariateModel, learn_covariates
from metamob_bayes.models.fitting import Fitted
from metamob_bayes.models.pool import Pool
from metamob_bayes.models.predictor import Cases, Indices
from metamob_bayes.models.specification import Specification

_PEOPLE_AT_ONCE = 256


@dataclass(frozen=True, repr=False, eq=False)
class OfPeople:
    """What a model was fitted to. In a pooled one, `ipd` has its holes and `_sample` is the first imputation's."""

    ipd: IPD
    _specification: Specification
    _sample: Sample
    _pool: Pool | None = field(default=None, kw_only=True)

    @property
    def imputations(self) -> Imputations | None:
        """The imputations that it pools, or None for a plain fit."""
        return self._pool.imputations if self._pool else None

    def _places(self, values: Mapping[str, Floats], rows: int) -> Indices:
        """Each row's subgroup, as the engine numbers them."""
        return np.zeros(rows, np.intp)

    @property
    def _split_codings(self) -> Iterable[Coding]:
        return ()

    @property
    def _has_interim(self) -> bool:
        """Whether some covariates may depend on the arm."""
        raise NotImplementedError

    def _require_pool(self) -> Pool:
        if self._pool is None:
            raise InputError("This model was not fitted on imputations. Fit it on the result of impute().")
        return self._pool

    def _samples(self) -> Iterator[Sample]:
        """One for each imputation, built as they are asked for."""
        return completed_samples(self._pool.imputations, self._sample) if self._pool else iter([self._sample])

    def _in_imputation(self, index: int, fits: Sequence[Fitted]) -> Self:
        imputations = self._require_pool().imputations
        ipd, (specification, found) = imputations[index], fits[operator.index(index)]
        # A copy, since its checks were made and its warnings given when the imputations were fitted.
        plain = copy.copy(self)
        for cached in vars(self).keys() - {entry.name for entry in fields(self)}:
            del vars(plain)[cached]
        sample = completed_sample(imputations, index, self._sample)
        vars(plain).update(
            ipd=ipd, _specification=specification, _sample=sample, _estimates=found, _pool=None
        )
        return plain

    def _frame(self, new: object) -> pd.DataFrame:
        return self.ipd.frame[self._sample.kept] if new is None else as_frame(new)

    def _versions(self, new: object) -> Iterator[tuple[Self, pd.DataFrame]]:
        """Models and tables to average over. Each of the fitted imputations goes with its own model."""
        if self._pool and (new is None or (new is self.imputations and self._sample.kept.all())):
            for index in range(len(self._pool.members)):
                member = self._in_imputation(index, self._pool.members)
                yield member, member._frame(None)
        else:
            for table in new if isinstance(new, Imputations) else [new]:
                yield self, self._frame(table)

    def _combined(self, new: object, compute: Callable[[Self, pd.DataFrame], Floats]) -> Floats:
        parts = (compute(*version) for version in self._versions(new))
        total, count = next(parts), 1
        for part in parts:
            total, count = total + part, count + 1
        return total / count

    def _cases(self, frame: pd.DataFrame, needed: Iterable[Coding], offset: Floats, target: str) -> Cases:
        """Values that a pooled model can fill in may be missing."""
        require_choice("target", target, ("population", "trial", "new-trial"))
        trials, needed = self._specification.trials, list(needed)
        strict = [coding for coding in needed if not self._pool] + [trials] * (target == "trial")
        for coding in (*needed, *self._split_codings):
            if self._pool and coding.name not in frame.columns:
                error = unknown_column(coding.name, list(frame.columns))
                raise InputError(f"{error} If its value is unknown, pass it as missing: None or NaN.")
        values = {coding.name: coding.encode(frame) for coding in {*needed, *strict, *self._split_codings}}
        for coding in strict:
            advice = "A prediction needs this value: fill it in, or leave the row out."
            refuse_cells(frame[coding.name], np.isnan(values[coding.name]), advice)
        warn_of_extremes(self._extents, values, frame.index)
        trial = values[trials.name].astype(np.intp) if target == "trial" else None
        return Cases(self._places(values, len(frame)), values, offset, trial)

    def _averaged(
        self,
        frame: pd.DataFrame,
        cases: Cases,
        compute: Callable[[Cases, Indices], Floats],
        arm: Floats | None = None,
    ) -> Floats:
        """`compute(cases, their rows)`, averaged for each person over the values that they lack."""
        lacking = self._lacking(cases, len(frame))
        if not lacking.any():
            return compute(cases, np.arange(len(frame)))
        rows = np.flatnonzero(~lacking)
        whole = compute(self._some(cases, rows, {}), rows)
        result = np.empty((len(frame), *whole.shape[1:]))
        result[rows] = whole
        for rows, drawn in self._draws(frame, cases, lacking, arm):
            repeated = np.tile(rows, DRAWS)
            each = compute(self._some(cases, repeated, drawn), repeated)
            result[rows] = each.reshape(DRAWS, len(rows), *each.shape[1:]).mean(0)
        return result

    def _completions(
        self, frame: pd.DataFrame, target: str = "population", arm: Floats | None = None
    ) -> Iterator[tuple[float, pd.DataFrame]]:
        """Versions of `frame` with its covariates filled in, which plain models take. The weights add up to 1."""
        design = self._specification.design
        cases = self._cases(frame, design.codings, np.zeros(0), target)
        lacking = self._lacking(cases, len(frame))
        if not lacking.any():
            yield 1.0, frame
            return
        holes = {name: np.isnan(values) for name, values in cases.values.items() if name in self._fillable}
        cells: dict[str, list[Floats]] = {name: [] for name, missing in holes.items() if missing.any()}
        for rows, drawn in self._draws(frame, cases, lacking, arm):
            for name, blocks in cells.items():
                blocks.append(drawn[name][:, holes[name][rows]])
        for draw in range(DRAWS):
            filled = frame.copy()
            for name, blocks in cells.items():
                values, levels = cases.values[name].copy(), list(self._sample.codings[name].levels)
                values[holes[name]] = np.concatenate([block[draw] for block in blocks])
                filled[name] = np.array(levels, object)[values.astype(np.intp)] if levels else values
            yield 1 / DRAWS, filled

    @functools.cached_property
    def _fillable(self) -> dict[str, Coding]:
        """A tree's moderator that was not imputed keeps the tree's own rule for missing values."""
        sample = self._sample
        complete = (name for name, values in sample.values.items() if not np.isnan(values).any())
        return {name: sample.codings[name] for name in complete}

    @functools.cached_property
    def _extents(self) -> dict[str, Extent]:
        """Of each numeric column, against which new people's values are checked."""
        return {
            name: extent
            for name, values in self._sample.values.items()
            if self._sample.codings[name].kind == "numeric" and (extent := Extent.of(values))
        }

    @functools.cached_property
    def _covariate_model(self) -> CovariateModel:
        arm = self.ipd.roles.treatment if self._has_interim else None
        return learn_covariates(self._samples(), list(self._fillable.values()), arm)

    def _lacking(self, cases: Cases, rows: int) -> Mask:
        lacking = np.zeros(rows, bool)
        for name in cases.values.keys() & self._fillable if self._pool else ():
            lacking |= np.isnan(cases.values[name])
        return lacking

    def _draws(
        self, frame: pd.DataFrame, cases: Cases, lacking: Mask, arm: Floats | None
    ) -> Iterator[tuple[Indices, dict[str, Floats]]]:
        """Blocks of the rows that lack values, with those by [draw, person]. Any covariate present helps."""
        known = {
            name: coding.encode(frame) for name, coding in self._fillable.items() if name in frame.columns
        }
        known |= {} if arm is None else {self.ipd.roles.treatment: arm}
        people = np.flatnonzero(lacking)
        for rows in np.split(people, range(_PEOPLE_AT_ONCE, len(people), _PEOPLE_AT_ONCE)):
            trial = None if cases.trial is None else cases.trial[rows]
            yield (
                rows,
                self._covariate_model.draws({name: known[name][rows] for name in known}, len(rows), trial),
            )

    def _some(self, cases: Cases, rows: Indices, drawn: Mapping[str, Floats]) -> Cases:
        values = {
            name: drawn[name].ravel() if name in drawn else own[rows] for name, own in cases.values.items()
        }
        return Cases(
            self._places(values, len(rows)),
            values,
            cases.offset[rows] if len(cases.offset) else cases.offset,
            None if cases.trial is None else cases.trial[rows],
        )
