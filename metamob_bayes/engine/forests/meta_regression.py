"""The association across trials between a column's mean and the treatment effect."""

from typing import Any

import numpy as np

from metamob_bayes.engine.validation.outcomes import Floats


def meta_regression(effect: Floats, variance: Floats, mean: Floats) -> tuple[float, float, float] | None:
    """The slope of the trials' effects on their means, with Knapp and Hartung's SE and df. It takes three trials."""
    if len(mean) < 3 or np.ptp(mean) <= 1e-9 * np.abs(mean).max() or not (variance > 0).all():
        return None

    def line(weight: Floats) -> tuple[Any, Any, Any, Floats]:
        centred, response = (part - np.average(part, weights=weight) for part in (mean, effect))
        reach = weight @ centred**2
        slope = weight @ (centred * response) / reach
        leverage = weight * (1 / weight.sum() + centred**2 / reach)
        return slope, reach, weight @ (response - slope * centred) ** 2, leverage

    df, (_, _, scatter, leverage) = len(mean) - 2, line(1 / variance)
    between = max((scatter - df) / ((1 - leverage) / variance).sum(), 0.0)
    slope, reach, scatter, _ = line(1 / (variance + between))
    return slope, float(np.sqrt(max(scatter / df, 1.0) / reach)), df
