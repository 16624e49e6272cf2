"""Each person's outcome and treatment effect, draw by draw."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from metamob_bayes.data import Imputations, offset_of
from metamob_bayes.data.columns import Floats
from metamob_bayes.errors import InputError
from metamob_bayes.models.arguments import (
    assumed_sign,
    benefit_sign,
    direction_options,
    harm_message,
    require_number,
    require_threshold,
)
from metamob_bayes.models.design import Design, codings_of
from metamob_bayes.models.posterior.draws import Draws
from metamob_bayes.models.posterior.mixing import share_of
from metamob_bayes.models.predicting import NOT_CAUSAL
from metamob_bayes.models.predictor import Cases, unless_withheld
from metamob_bayes.models.result import Model
from metamob_bayes.notices import warn
from metamob_bayes.priors.covariance import BASELINE, EFFECT

_NUMBERS_AT_ONCE = 2**22
_MORE_IF_IMPUTED = 4
"""Each block of people has to build every imputation again."""
ByDraw = Callable[[Draws, pd.DataFrame], Floats]
"""From some draws and some people to [people, draws]."""


@dataclass(frozen=True, repr=False, eq=False)
class PredictingByDraw:
    """The predicting half of a posterior. Arguments are those of a model's `predict` and `predict_effect`.

    With `target="new-trial"`, each draw has a new trial of its own, so intervals are prediction intervals.
    """

    fit: Model
    _design: Design
    _draws: Draws

    def predict(
        self,
        new: object = None,
        *,
        treated: bool | None = None,
        target: str = "population",
        time: float | None = None,
    ) -> Floats:
        """The posterior mean of each row's expected outcome."""

        def by_draw(draws: Draws, frame: pd.DataFrame) -> Floats:
            return self._expected(draws, frame, [self.fit._arm(frame, treated)], target, time)[0]

        return np.concatenate([block.mean(1) for block in self._blocks(new, by_draw, target)])

    def predict_effect(
        self,
        new: object = None,
        *,
        scale: str = "link",
        target: str = "population",
        time: float | None = None,
    ) -> Floats:
        """The posterior mean of each row's treatment effect. A ratio's is taken on the log scale."""
        blocks = self._effect_blocks(new, scale, target, time)
        means = np.concatenate([block.mean(1) for block in blocks])
        return np.exp(means) if scale == "ratio" else means

    def predict_survival(
        self, new: object = None, *, treated: bool | None = None, target: str = "population"
    ) -> pd.DataFrame:
        """The posterior mean of each row's chance of being free of the event at the end of each period."""
        table = self.fit.predict_survival(new, treated=treated, target=target)
        for end in table.columns:
            table[end] = 1 - self.predict(new, treated=treated, target=target, time=float(end))
        return table

    def effect_intervals(
        self,
        new: object = None,
        *,
        level: float = 0.95,
        scale: str = "link",
        target: str = "population",
        time: float | None = None,
    ) -> pd.DataFrame:
        """Each row's `effect`, with the `lower` and `upper` ends of its central credible interval."""
        require_number("level", level, 0.01, 0.999)
        ends = (1 - level) / 2, (1 + level) / 2
        blocks = self._effect_blocks(new, scale, target, time)
        table = np.concatenate(
            [np.column_stack([block.mean(1), *np.quantile(block, ends, axis=1)]) for block in blocks]
        )
        return pd.DataFrame(
            np.exp(table) if scale == "ratio" else table,
            self.fit._index(new),
            ["effect", "lower", "upper"],
        )

    def prob_benefit(
        self,
        new: object = None,
        threshold: float | None = None,
        *,
        better: str | None = None,
        scale: str | None = None,
        target: str = "population",
        time: float | None = None,
    ) -> "pd.Series[float]":
        """Each row's probability that its effect is past `threshold`. The result's name states what was asked.

        Args:
            threshold: An effect, treated less control, with its sign: -2.4 is a fall of 2.4. By default, no effect.
            better: Whether "lower" outcomes are better, as of symptoms and harms, or "higher" ones. For
                survival, whether the event is better "later" or "sooner". Left out, it is lower or later, with a
                warning unless the threshold shows that.
            scale: Of the threshold, as in `predict_effect`. For events it must be stated.
        """
        if self.fit._has_interim:
            raise InputError(NOT_CAUSAL)
        is_ratio, ratio_name = scale == "ratio", self.fit.ratio_name
        threshold = float(is_ratio) if threshold is None else threshold
        require_number("threshold", threshold, -math.inf)
        if scale is None and threshold and ratio_name:
            raise InputError(
                f"threshold={threshold:g} could be a {ratio_name}, its log, or an absolute difference. "
                "Say which, with scale='ratio', 'link' or 'difference'."
            )
        require_threshold(threshold, scale, is_risk=self.fit.ipd.family in ("binomial", "survival"))
        sign = (
            assumed_sign(threshold, is_ratio) if better is None else benefit_sign(better, self.fit.ipd.family)
        )
        if better is not None and (slip := harm_message(threshold, better, is_ratio=is_ratio)):
            warn(slip, stacklevel=2)
        scale = scale or "link"
        cut = np.log(threshold) if is_ratio else threshold
        shares = [
            (sign * block > sign * cut).mean(1) for block in self._effect_blocks(new, scale, target, time)
        ]
        subject = {"link": f"log {ratio_name}" if ratio_name else "effect", "ratio": ratio_name}.get(
            scale, scale
        )
        statement = f"P({subject} {'<' if sign < 0 else '>'} {threshold:g})"
        if better is None and threshold == is_ratio:
            warn(
                f"Without better=, this is {statement}: the probability of harm if the outcome is a good one, such "
                f"as remission. Add {direction_options(self.fit.ipd.family)}.",
                stacklevel=2,
            )
        return pd.Series(np.concatenate(shares), self.fit._index(new), name=statement)

    def _effect_blocks(self, new: object, scale: str, target: str, time: float | None) -> Iterator[Floats]:
        """A ratio comes as its log."""
        family = self.fit._specification.structure.family
        self.fit._require_effect(scale, time)

        def by_draw(draws: Draws, frame: pd.DataFrame) -> Floats:
            if scale == "difference" and family.mean is not None:
                control, treated = self._expected(
                    draws, frame, [np.zeros(len(frame)), np.ones(len(frame))], target, time
                )
                return treated - control
            cases = self.fit._cases(frame, codings_of(self._design.moderators), np.zeros(0), target)
            unit = self.fit._effect_unit if scale == "standardized" else 1.0
            return effects_of(draws, self._design, cases, target == "new-trial") / unit

        return self._blocks(new, by_draw, target)

    def _expected(
        self, draws: Draws, frame: pd.DataFrame, arms: list[Floats], target: str, time: float | None
    ) -> list[Floats]:
        fit, design, is_new = self.fit, self._design, target == "new-trial"
        cases = fit._cases(frame, design.codings, offset_of(frame, fit.ipd.roles), target)
        live = fit._specification.live_periods
        periods = int(np.searchsorted(live, fit._period_at(time), "right")) if live else 1
        control, effect = (
            controls_of(draws, design, cases, is_new)[..., :periods],
            effects_of(draws, design, cases, is_new),
        )
        means = [
            fit._specification.structure.family.expected(control + (arm[:, None] * effect)[..., None])
            for arm in arms
        ]
        return [1 - (1 - mean).prod(2) if live else mean[..., 0] for mean in means]

    def _blocks(self, new: object, by_draw: ByDraw, target: str) -> Iterator[Floats]:
        """`by_draw` for a few people at a time, which bounds the memory. The draws come in any order."""
        # The order of sums follows the layout in memory, so a loaded posterior's must be the same.
        fit, draws = self.fit, Draws._make(map(np.ascontiguousarray, self._draws))
        tables = new if isinstance(new, Imputations) else fit.imputations if new is None else None
        first = next(fit._versions(new))[1]
        step = max(_NUMBERS_AT_ONCE // draws.baselines[:, 0].size, 1) * (
            1 if tables is None else _MORE_IF_IMPUTED
        )
        # With no draws this only checks the people, so that an error gives their row in the whole table.
        by_draw(draws.part(slice(0)), first)
        for start in range(0, max(len(first), 1), step):
            rows = slice(start, start + step)
            if tables is not None:
                versions, frames = len(tables), (frame.iloc[rows] for _, frame in fit._versions(new))
            else:
                filled = self._completions(first.iloc[rows], target)
                versions, frames = len(filled), (frame for frame in filled)
            parts = [
                by_draw(draws.part(share_of(index, versions)), frame) for index, frame in enumerate(frames)
            ]
            yield np.concatenate(parts, axis=1)

    def _completions(self, frame: pd.DataFrame, target: str) -> list[pd.DataFrame]:
        """Versions of people with missing covariates, whose intervals then allow for what is not known of them."""
        fit, arm = self.fit, self.fit.ipd.roles.treatment
        if fit.imputations is None:
            return [frame]
        unneeded = dict.fromkeys(fit._sample.codings.keys() - set(frame.columns), np.nan)
        given = fit._arm(frame, None) if fit._has_interim and arm in frame.columns else None
        return [version for _, version in fit._completions(frame.assign(**unneeded), target, given)]


def effects_of(draws: Draws, design: Design, cases: Cases, new_trial: bool) -> Floats:
    """[people, draws], on the link scale."""
    effects = (
        draws.effects.T[cases.place] + draws.new_trial[:, draws.set_of(cases.place), EFFECT].T * new_trial
    )
    if cases.trial is not None:
        effects += unless_withheld(draws.trial_effects[:, draws.set_of(cases.place), cases.trial]).T
    columns = design.moderator_columns(cases.values, cases.trial)
    return effects + _products(columns, draws.slopes[:, len(design.main_names) :], len(cases.place))


def controls_of(draws: Draws, design: Design, cases: Cases, new_trial: bool) -> Floats:
    """[people, draws, periods]: the linear predictor without treatment."""
    baselines = (
        draws.baselines[:, cases.place]
        if cases.trial is None
        else unless_withheld(draws.trial_baselines[:, cases.place, cases.trial])
    )
    columns = design.main_columns(cases.values, cases.trial)
    rest = _products(columns, draws.slopes[:, : len(columns)], len(cases.place)) + cases.offset[:, None]
    return (
        baselines.swapaxes(0, 1)
        + (rest + draws.new_trial[:, draws.set_of(cases.place), BASELINE].T * new_trial)[..., None]
    )


def _products(columns: list[Floats], slopes: Floats, people: int) -> Floats:
    return np.reshape(columns, (len(columns), people)).T @ slopes.T
