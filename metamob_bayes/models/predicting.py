"""Predictions for new people, from any fitted model."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from metamob_bayes.data import Imputations, offset_of
from metamob_bayes.data.columns import Floats, column_of, shortened
from metamob_bayes.errors import InputError
from metamob_bayes.families import Family
from metamob_bayes.models.arguments import require_period_end, require_scale
from metamob_bayes.models.design import codings_of
from metamob_bayes.models.people import OfPeople
from metamob_bayes.models.predictor import Cases, Indices, Predictor
from metamob_bayes.notices import warn

NOT_CAUSAL = (
    "This is an update model, with values measured after randomization. Only the prediction for a person's own "
    "arm holds: the contrast of the arms is no treatment effect. For effects, fit the model without interim=."
)


@dataclass(frozen=True, repr=False, eq=False)
class Predicting(OfPeople):
    """The predicting half of a model. Output is in the order of the input's rows."""

    @property
    def _predictor(self) -> Predictor:
        raise NotImplementedError

    @property
    def _effect_unit(self) -> float:
        raise NotImplementedError

    def predict(
        self,
        new: object = None,
        *,
        treated: bool | None = None,
        target: str = "population",
        time: float | None = None,
    ) -> Floats:
        """Each row's expected outcome: a mean, a risk, a count or, for survival, the risk by `time`.

        Args:
            new: A DataFrame, an IPD, or a dict for one person. By default, the rows that were fitted.
                A model fitted on imputations also takes people with missing covariates.
            treated: True or False puts everyone in that arm. By default the treatment column decides.
            target: "population" is a trial of average baseline and effect. "trial" is each row's own
                trial, which must have been fitted. "new-trial" averages over the random effects.
            time: For survival, the end of a period. By default, `horizon`.
        """
        period = self._period_at(time)
        return self._combined(
            new, lambda fit, frame: fit._expected(frame, fit._arm(frame, treated), target)[:, period]
        )

    def predict_effect(
        self,
        new: object = None,
        *,
        scale: str = "link",
        target: str = "population",
        time: float | None = None,
    ) -> Floats:
        """Each row's treatment effect, which an update model's is not. The other arguments are those of `predict`.

        Args:
            scale: "link" is that of the coefficients, such as a mean difference or a log odds ratio.
                "standardized" is that over one person's SD, as Cohen's d is.
                "ratio" is an odds, rate or hazard ratio. "difference" is treated less control in `predict`.
        """
        family = self._specification.structure.family
        self._require_effect(scale, time)
        if scale == "difference" and family.mean is not None:
            control, treated = (
                self.predict(new, treated=arm, target=target, time=time) for arm in (False, True)
            )
            return treated - control
        effect = self._combined(new, lambda fit, frame: fit._link_effect(frame, target))
        return (
            np.exp(effect)
            if scale == "ratio"
            else effect / (self._effect_unit if scale == "standardized" else 1)
        )

    def predict_survival(
        self, new: object = None, *, treated: bool | None = None, target: str = "population"
    ) -> pd.DataFrame:
        """Each row's chance of being free of the event at the end of each period. Arguments as in `predict`."""
        if self.ipd.family != "survival":
            raise InputError(
                f"{self.ipd.roles.outcome!r} is not a survival outcome. Use predict, or give the IPD an event=."
            )
        risks = self._combined(new, lambda fit, frame: fit._expected(frame, fit._arm(frame, treated), target))
        return pd.DataFrame(1 - risks, self._index(new), pd.Index(self.ipd.period_ends, name="time"))

    @property
    def horizon(self) -> float | None:
        """For survival, the time at which risks are given: the last that a fifth of the people approach."""
        return self.ipd.period_ends[self._specification.horizon - 1] if self.ipd.period_ends else None

    def _require_effect(self, scale: str, time: float | None) -> None:
        family = self._specification.structure.family
        require_scale(scale, isinstance(family, Family) and family.mean is not None)
        self._period_at(time)
        if self._has_interim:
            warn(NOT_CAUSAL, stacklevel=3)

    def _index(self, new: object) -> pd.Index:
        return self._frame(new.incomplete if isinstance(new, Imputations) else new).index

    def _predictors(self, linear: bool) -> Sequence[Predictor]:
        """The equations whose predictions are combined. Where that is linear, their average does as well."""
        if self._pool is None or (linear and self._specification.design.trial_means is None):
            return [self._predictor]
        return self._pool.predictors

    def _link_effect(self, frame: pd.DataFrame, target: str) -> Floats:
        cases = self._cases(frame, codings_of(self._specification.design.moderators), np.zeros(0), target)
        each = self._predictors(linear=True)
        return self._averaged(
            frame, cases, lambda some, _: _mean((one.effect(some) for one in each), len(each))
        )

    def _arm(self, frame: pd.DataFrame, treated: bool | None) -> Floats:
        if treated is None:
            if self.ipd.roles.treatment not in frame.columns:
                raise InputError(
                    f"The new data have no column {self.ipd.roles.treatment!r}. Add it, or pass "
                    "treated=True or treated=False."
                )
            return self.ipd.arms.encode(column_of(frame, self.ipd.roles.treatment))
        if np.ndim(treated) or treated not in (True, False):
            raise InputError(
                f"treated={shortened(repr(treated))} must be True or False. For each row's own arm, give the "
                f"column {self.ipd.roles.treatment!r} instead."
            )
        return np.full(len(frame), float(treated))

    def _period_at(self, time: float | None) -> int:
        ends = self.ipd.period_ends
        if time is None:
            return self._specification.horizon - 1
        require_period_end(time, ends)
        return ends.index(time)

    def _expected(self, frame: pd.DataFrame, arm: Floats, target: str) -> Floats:
        """[rows, periods], now with the survival periods that had no events."""
        design = self._specification.design
        cases = self._cases(frame, design.codings, offset_of(frame, self.ipd.roles), target)
        each = self._predictors(linear=self._specification.structure.family.mean is None)

        def combined(some: Cases, rows: Indices) -> Floats:
            return _mean((one.expected(some, arm[rows], target == "new-trial") for one in each), len(each))

        expected = self._averaged(frame, cases, combined, arm)
        if not self.ipd.period_ends:
            return expected
        passed = np.searchsorted(
            self._specification.live_periods, np.arange(len(self.ipd.period_ends)), "right"
        )
        return np.pad(expected, ((0, 0), (1, 0)))[:, passed]


def _mean(parts: Iterable[Floats], count: int) -> Floats:
    return functools.reduce(np.add, parts) / count
