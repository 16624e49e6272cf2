"""The threshold of a treatment rule: its scale, its sign, and the reliable change index."""

import math
import statistics
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.data.columns import Floats, shortened
from metamob_bayes.engine.validation.outcomes import Forecast
from metamob_bayes.errors import InputError
from metamob_bayes.models.arguments import (
    benefit_sign,
    harm_message,
    require_number,
    require_scale,
    require_threshold,
)
from metamob_bayes.workflows.fits import AnyFit
from metamob_bayes.workflows.validation.people import Target

_CURVE_POINTS = 40


@dataclass(frozen=True)
class Scale:
    """Turns effects and thresholds into one ranking, in which lower is more benefit."""

    name: str
    sign: int
    unit: float  # one person's SD, for the standardized scale

    @staticmethod
    def of(fit: AnyFit, name: str, better: str) -> "Scale":
        sign = -benefit_sign(better, fit.ipd.family)
        require_scale(name, fit.ratio_name is not None)
        return Scale(name, sign, fit._effect_unit if name == "standardized" else 1.0)

    def ranking(self, forecast: Forecast) -> Floats:
        return self.sign * (forecast.difference if self.name == "difference" else forecast.link)

    def cuts(self, thresholds: Floats) -> Floats:
        return self.sign * (np.log(thresholds) if self.name == "ratio" else thresholds * self.unit)

    def curve(self, forecast: Forecast) -> Floats:
        """Ascending thresholds that span the predicted effects."""
        lowest, highest = np.quantile(self.sign * self.ranking(forecast), [0.01, 0.99])
        margin = 0.05 * (highest - lowest) if highest > lowest else abs(lowest) / 4 or 1.0
        # An even count keeps a constant effect off the grid, where rounding would decide.
        grid = np.linspace(lowest - margin, highest + margin, _CURVE_POINTS)
        return np.exp(grid) if self.name == "ratio" else grid / self.unit


def read_thresholds(threshold: Any, scale: Scale, target: Target) -> Floats:
    given = list(threshold) if pd.api.types.is_list_like(threshold) else [threshold]
    if not 0 < len(given) <= 100 or not all(
        isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value) for value in given
    ):
        raise InputError(f"threshold={shortened(repr(threshold))} must be a number, or a list of 1 to 100.")
    values = np.array(list(dict.fromkeys(given)), float)
    for value in values.tolist():
        require_threshold(value, scale.name, is_risk=target.kind == "binary")
    return values


def refuse_harm(thresholds: Floats, scale: Scale, better: str) -> None:
    """If every threshold asks for harm, the sign has probably slipped."""
    slips = [harm_message(value, better, is_ratio=scale.name == "ratio") for value in thresholds.tolist()]
    if all(slips):
        raise InputError(slips[0])


def reliable_change(sd: Any, reliability: float, *, level: float = 0.95) -> float:
    """The least change in a score that is unlikely to be measurement error: Jacobson and Truax's index.

    It is positive. Where lower is better, the threshold of a rule is its negative.

    Args:
        sd: The SD of the scores at baseline, or those scores, of which missing ones are skipped.
        reliability: Of the instrument, from 0 to 1, such as its retest correlation or Cronbach's alpha.
        level: The two-sided confidence.
    """
    require_number("reliability", reliability, 0, 1)
    require_number("level", level, 0.5, 0.999999)
    if pd.api.types.is_list_like(sd):
        try:
            scores = pd.Series(sd).dropna().to_numpy(float)
        except (TypeError, ValueError):
            raise InputError("sd= must be a number, or one column of numeric baseline scores.") from None
        if len(scores) < 2:
            raise InputError("sd= holds fewer than two scores. Give the baseline scores, or their SD.")
        sd = float(scores.std(ddof=1))
    require_number("sd", sd, 0, 1e300)
    return statistics.NormalDist().inv_cdf((1 + level) / 2) * sd * math.sqrt(2 * (1 - reliability))
