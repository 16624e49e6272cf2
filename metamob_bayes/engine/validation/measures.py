"""How well outcomes and benefit are predicted. Standard errors take the predictions as given."""

import math
from typing import NamedTuple

import numpy as np

from metamob_bayes.engine.validation.outcomes import (
    Floats,
    Forecast,
    Outcomes,
    censoring_factor,
    centred,
    effect_scores,
    quotient,
    total_by,
)

_CALIBRATION = ("calibration_slope", "calibration_intercept")
OF_OUTCOMES = {
    "real": ("r2", "rmse", *_CALIBRATION),
    "binary": ("r2", "rmse", *_CALIBRATION, "c_statistic", "brier"),
    "count": ("r2", "rmse", *_CALIBRATION, "deviance"),
}
OF_BENEFIT = ("benefit_slope", "benefit_intercept", "benefit_qini")
_ROUNDING = 1e-9
"""Predictions that differ by less than this share of their size are tied."""
_TINY = 1e-12


class Measure(NamedTuple):
    value: float
    se: float
    say: float = 1.0  # its weight in an average over replicates


UNDEFINED = Measure(math.nan, math.nan, 0.0)


def names_of(kind: str, benefit: bool) -> tuple[str, ...]:
    return OF_OUTCOMES[kind] + OF_BENEFIT * benefit


def measure(outcomes: Outcomes, forecast: Forecast, weight: Floats, benefit: bool) -> Floats:
    """[measures, 3]: the fields of `Measure`, in the order of `names_of`."""
    factor = censoring_factor(outcomes, weight)
    found = _of_outcomes(outcomes, forecast, _Average(weight, factor))
    if benefit:
        score, compared = effect_scores(outcomes, forecast, weight, factor)
        found |= _of_benefit(outcomes, forecast.difference, score, _Average(compared))
    return np.array([found.get(name, UNDEFINED) for name in names_of(outcomes.kind, benefit)])


class _Average:
    """Means over people. `weight` counts them, and `factor` lets those followed stand in for the rest."""

    def __init__(self, weight: Floats, factor: Floats | float = 1.0) -> None:
        self.weight = weight * factor
        self.people = float(self.weight.sum())
        self.share = self.weight / (self.people or 1.0)
        self._spread = self.share * (factor / (self.people or 1.0))

    def __call__(self, values: Floats) -> float:
        return float(self.share @ values)

    def se(self, influence: Floats) -> float:
        return math.sqrt(self._spread @ (influence * influence))

    def of(self, values: Floats) -> Measure:
        mean = self(values)
        return Measure(mean, self.se(values - mean))


def _of_outcomes(outcomes: Outcomes, forecast: Forecast, mean: _Average) -> dict[str, Measure]:
    if not mean.people:
        return {}
    observed, rate = outcomes.value, forecast.in_arm(outcomes.arm)
    expected = rate * outcomes.exposure
    error, level = observed - expected, mean(observed)
    squares, deviation = error * error, observed - level
    spread, loss = deviation * deviation, mean.of(squares)
    root, variance = math.sqrt(loss.value), mean(spread)
    found = {"rmse": Measure(root, loss.se / (2 * root or 1.0)), "brier": loss}
    varied = variance > (_TINY * level) ** 2
    if varied:
        unexplained = loss.value / variance
        found["r2"] = Measure(1 - unexplained, mean.se(squares - unexplained * spread) / variance)
    if outcomes.kind == "real":
        slope = _slope(expected - mean(expected), deviation, np.abs(expected).max(), mean)
        return found | {
            "calibration_slope": slope._replace(say=slope.say > 0),
            "calibration_intercept": mean.of(error),
        }

    binary = outcomes.kind == "binary"
    rate = np.clip(rate, _TINY, 1 - _TINY if binary else None)
    predictor = np.log(rate / (1 - rate) if binary else rate)
    if not binary:
        surprise = observed * (np.log(np.maximum(observed, _TINY) / outcomes.exposure) - predictor)
        found["deviance"] = mean.of(2 * (surprise - error))
    elif varied:
        found["c_statistic"] = _concordance(observed, predictor, mean)
    if varied or (level > 0 and not binary):
        constant, spread = np.ones((1, len(rate))), predictor - mean(predictor)
        found["calibration_intercept"] = _recalibration(outcomes, predictor, constant, mean)
        if mean(spread * spread) > _ROUNDING**2:
            change = _recalibration(outcomes, predictor, np.vstack([constant, spread]), mean)
            found["calibration_slope"] = change._replace(value=1 + change.value)
    return found


def _slope(predicted: Floats, observed: Floats, size: float, mean: _Average) -> Measure:
    """Of centred values. Its say is the variance of the predictions, since its noise is the inverse."""
    variance = mean(predicted * predicted)
    if variance <= (_ROUNDING * size) ** 2:
        return UNDEFINED
    slope = mean(predicted * observed) / variance
    return Measure(slope, mean.se(predicted * (observed - slope * predicted)) / variance, variance)


def _recalibration(outcomes: Outcomes, predictor: Floats, terms: Floats, mean: _Average) -> Measure:
    """The last coefficient of a logistic or Poisson regression on `terms`, with `predictor` as an offset."""
    binary, coefficients, reach = outcomes.kind == "binary", np.zeros(len(terms)), np.abs(terms).mean(1)
    for _ in range(50):
        odds = np.exp(np.clip(predictor + coefficients @ terms, -100, 100))
        fitted = odds / (1 + odds) if binary else odds * outcomes.exposure
        information = (terms * (mean.share * (fitted / (1 + odds) if binary else fitted))) @ terms.T
        if np.linalg.det(information) <= _TINY * information.diagonal().prod():
            break
        influence = np.linalg.inv(information) @ terms * (outcomes.value - fitted)
        step = influence @ mean.share
        length = np.abs(step) @ reach
        coefficients += step / max(length, 1.0)
        if length < 1e-7:
            return Measure(coefficients[-1], mean.se(influence[-1]))
    return UNDEFINED


def _below(rank: np.ndarray, weight: Floats) -> Floats:
    """The weight of lower rank than each row's, and half of that tied with it."""
    tied = total_by(rank, weight)
    return (np.cumsum(tied) - tied / 2)[rank]


def _ranks(values: Floats, group: np.ndarray | int = 0) -> np.ndarray:
    """Dense ranks, by group and then by value."""
    key = values / (np.abs(values).max() or 1.0) + 4 * group
    order = np.argsort(key)
    ascending, rank = key[order], np.zeros(len(key), np.intp)
    rank[order[1:]] = np.cumsum(ascending[1:] - ascending[:-1] > _TINY)
    return rank


def _concordance(event: Floats, predictor: Floats, mean: _Average) -> Measure:
    """With DeLong's standard error."""
    rank, risk = _ranks(predictor), mean(event)
    beats = _below(rank, mean.share * (1 - event)) / (1 - risk)
    beaten = 1 - _below(rank, mean.share * event) / risk
    value = mean(event * beats) / risk
    return Measure(value, mean.se(np.where(event > 0, (beats - value) / risk, (beaten - value) / (1 - risk))))


def _of_benefit(outcomes: Outcomes, predicted: Floats, score: Floats, mean: _Average) -> dict[str, Measure]:
    if not mean.people:
        return {}
    trial, share = outcomes.trial, mean.share
    observed, by_trial = centred(score, share, trial), total_by(trial, share)
    below = _below(_ranks(predicted, trial), share)
    position = (below - (np.cumsum(by_trial) - by_trial / 2)[trial]) * quotient(1.0, by_trial)[trial]
    slope = _slope(centred(predicted, share, trial), observed, np.abs(predicted).max(), mean)
    return {
        "benefit_slope": slope,
        "benefit_intercept": mean.of(score - predicted),
        "benefit_qini": mean.of(position * observed) if slope.say else Measure(0.0, 0.0),
    }


def calibration_groups(
    outcomes: Outcomes, forecast: Forecast, weight: Floats, groups: int, benefit: bool
) -> Floats:
    """[groups, 4]: people, the mean prediction, the mean observation and its SE, by quantiles of the prediction.

    Benefit is compared within trials: what each trial's effect has beyond the predictions is averaged out.
    """
    factor = censoring_factor(outcomes, weight)
    if benefit:
        score, weight = effect_scores(outcomes, forecast, weight, factor)
        predicted, factor = forecast.difference, 1.0
        error = score - predicted
        observed = predicted + centred(error, weight, outcomes.trial) + _Average(weight)(error)
    else:
        predicted, observed = forecast.in_arm(outcomes.arm), outcomes.value / outcomes.exposure
        factor = factor * outcomes.exposure
    group = (_below(_ranks(predicted), _Average(weight).share) * groups * (1 - _ROUNDING)).astype(np.intp)
    table = np.full((groups, 4), np.nan)
    for number in range(groups):
        inside = weight * (group == number)
        if (mean := _Average(inside, factor)).people:
            table[number] = inside.sum(), mean(predicted), *mean.of(observed)[:2]
    return table
