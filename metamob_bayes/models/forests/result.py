"""A fitted forest."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.data import IPD, Imputations, LeftOut, Sample, as_frame
from metamob_bayes.data.columns import Floats
from metamob_bayes.display import Displayed
from metamob_bayes.errors import InputError
from metamob_bayes.models.arguments import require_choice, require_number
from metamob_bayes.models.extremes import Range, warn_of_extremes
from metamob_bayes.models.forests.dependence import PartialDependence, partial_dependence
from metamob_bayes.models.forests.fitting import Stand
from metamob_bayes.models.mixed import MixedModel
from metamob_bayes.models.result import as_count
from metamob_bayes.models.rubin import average


@dataclass(frozen=True, repr=False, eq=False)
class Forest(Displayed):
    """The result of `forest`. Its plot is of the importances."""

    ipd: IPD
    imputations: Imputations | None
    untested: Mapping[str, str]
    """The moderators that no tree could use, each with the reason. Their importance is zero."""
    trees: int
    """Of each kind, over all imputations."""
    tried: int
    _sample: Sample
    _names: tuple[str, ...]  # as the trees number them
    _stands: tuple[Stand, ...]
    _fit_again: Callable[..., "Forest"]
    _options: Mapping[str, Any]

    @property
    def importance(self) -> "pd.Series[float]":
        """Each moderator's importance for the treatment effect, largest first: see `importances`."""
        return self.importances["effect"].rename("importance")

    @property
    def importances(self) -> pd.DataFrame:
        """The rise in a tree's out-of-bag mean squared error when a moderator is permuted within trials.

        It is the error in the treatment `effect` or in the `outcome`, on the link scale. Noise scatters about zero.
        """
        outcome, effect = average([stand.importance for stand in self._stands])
        table = pd.DataFrame({"effect": effect, "outcome": outcome}, list(self._names))
        table = table.reindex(sorted(self._options["moderators"]), fill_value=0.0).rename_axis("moderator")
        return table.sort_values("effect", ascending=False, kind="stable")

    @property
    def effects(self) -> "pd.Series[float]":
        """Each fitted row's effect on the link scale, from the trees that did not see it."""
        return pd.Series(self.predict_effect(), self._frame(None).index, name="effect")

    def predict(
        self,
        new: object = None,
        *,
        treated: bool | None = None,
        target: str = "population",
        time: float | None = None,
    ) -> Floats:
        """Each row's expected outcome, as for any model. With no `new`, the fitted rows' out-of-bag ones."""
        time = self.horizon if time is None else time
        return self._mean(
            new, lambda fit, frame: fit.predict(frame, treated=treated, target=target, time=time)
        )

    def predict_effect(
        self,
        new: object = None,
        *,
        scale: str = "link",
        target: str = "population",
        time: float | None = None,
    ) -> Floats:
        """Each row's treatment effect, as for any model. With no `new`, the fitted rows' out-of-bag ones."""
        if scale == "ratio" and self.ratio_name:
            return np.exp(self.predict_effect(new, target=target, time=time))
        time = self.horizon if time is None else time
        return self._mean(
            new, lambda fit, frame: fit.predict_effect(frame, scale=scale, target=target, time=time)
        )

    def predict_survival(
        self, new: object = None, *, treated: bool | None = None, target: str = "population"
    ) -> pd.DataFrame:
        """Each row's chance of being free of the event at the end of each period."""
        chances = self._mean(
            new, lambda fit, frame: fit.predict_survival(frame, treated=treated, target=target).to_numpy()
        )
        index = self._frame(new.incomplete if isinstance(new, Imputations) else new).index
        return pd.DataFrame(chances, index, pd.Index(self.ipd.period_ends, name="time"))

    def partial_dependence(self, moderator: str | None = None, points: int = 20) -> PartialDependence:
        """The average effect if everyone had each value of a moderator, by default the most important."""
        if moderator is None:
            moderator = next(name for name in self.importance.index if name in self._names)
        require_choice("moderator", moderator, self._names)
        require_number("points", points, 2, 200, whole=True)
        return partial_dependence(
            self.ipd, self.imputations, self._sample, self._names, self._stands, moderator, int(points)
        )

    @property
    def options(self) -> dict[str, Any]:
        """The arguments that it was fitted with."""
        return dict(self._options)

    def refit(self, ipd: IPD | Imputations | None = None, **changes: Any) -> "Forest":
        """The same analysis of other data, or with some arguments changed."""
        return self._fit_again(
            (self.imputations or self.ipd) if ipd is None else ipd, **(self.options | changes)
        )

    def per_imputation(self, index: int) -> "Forest":
        """A whole forest of one imputation, grown anew."""
        if self.imputations is None:
            raise InputError("This forest was not fitted on imputations. Fit it on the result of impute().")
        return self.refit(self.imputations[index])

    @property
    def n(self) -> int | float:
        """The number of people used: with weights, their sum."""
        return as_count(self._sample.weight.sum()).item()

    @property
    def left_out(self) -> LeftOut:
        return self._sample.left_out

    @property
    def converged(self) -> bool:
        return all(stand.model.converged for stand in self._stands)

    @property
    def horizon(self) -> float | None:
        return self._stands[0].model.horizon

    @property
    def ratio_name(self) -> str | None:
        return self._stands[0].model.ratio_name

    @property
    def _effect_unit(self) -> float:
        return float(np.mean([stand.model._effect_unit for stand in self._stands]))

    @property
    def _extents(self) -> dict[str, Range]:
        """Of each numeric moderator, against which new people's values are checked."""
        ranges = np.array([stand.linear.ranges for stand in self._stands])
        return {
            name: Range(float(ranges[:, at, 0].min()), float(ranges[:, at, 1].max()))
            for at, name in enumerate(self._names)
            if self._sample.codings[name].kind == "numeric"
        }

    def _frame(self, new: object) -> pd.DataFrame:
        return self.ipd.frame[self._sample.kept] if new is None else as_frame(new)

    def _mean(self, new: object, compute: Callable[[MixedModel, pd.DataFrame], Floats]) -> Floats:
        """Over the imputations' forests. Imputed new people are paired with them in turn."""
        stands, total = self._stands, np.zeros(())
        count = max(len(stands), len(new)) if isinstance(new, Imputations) else len(stands)
        for index in range(count):
            if isinstance(new, Imputations) or index == 0:
                frame = self._frame(new[index % len(new)] if isinstance(new, Imputations) else new)
                values = np.array([self._sample.codings[name].encode(frame) for name in self._names])
                warn_of_extremes(self._extents, dict(zip(self._names, values, strict=True)), frame.index)
            stand = stands[index % len(stands)]
            scores = stand.out_of_bag if new is None else stand.scores(values)
            total = total + compute(stand.model, frame.assign(**scores))
        return total / count
