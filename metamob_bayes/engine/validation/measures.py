"""How well outcomes and benefit are predicted. Standard errors take the predictions as given."""

import math
from typing import Any, NamedTuple

import numpy as np

from metamob_bayes.engine.validation.outcomes import (
    Floats,
    Forecast,
    Outcomes,
    censoring_factor,
    centred,
    effect_scores,
    quotient,
    totals_by,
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
    """Each field has a last axis of one, in place of the rows."""

    value: Any
    se: Any
    say: Any = 1.0  # its weight in an average over replicates

    def only(self, defined: Any, otherwise: "Measure | None" = None) -> "Measure":
        return Measure(*map(np.where, [defined] * 3, self, otherwise or UNDEFINED))


UNDEFINED = Measure(math.nan, math.nan, 0.0)


def names_of(kind: str, benefit: bool) -> tuple[str, ...]:
    return OF_OUTCOMES[kind] + OF_BENEFIT * benefit


def measure(outcomes: Outcomes, forecast: Forecast, weight: Floats, benefit: bool) -> Floats:
    """[..., measures, 3]: the fields of `Measure`, in the order of `names_of`, for each set of weights."""
    names = names_of(outcomes.kind, benefit)
    table = np.full((*weight.shape[:-1], len(names), 3), UNDEFINED)
    if not weight.any():
        return table
    factor = censoring_factor(outcomes, weight)
    # What cannot be measured is worked out with the rest, and then set aside.
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        found = _of_outcomes(outcomes, forecast, _Average(weight, factor))
        if benefit:
            score, compared = effect_scores(outcomes, forecast, weight, factor)
            found |= _of_benefit(outcomes, forecast.difference, score, _Average(compared))
    for position, name in enumerate(names):
        for field, values in enumerate(found[name]):
            table[..., position, field, None] = values
    return table


class _Average:
    """Means over people. `weight` counts them, and `factor` lets those followed stand in for the rest."""

    def __init__(self, weight: Floats, factor: Floats | float = 1.0) -> None:
        weight = weight * factor
        people = weight.sum(-1, keepdims=True)
        self.anyone, per_person = people > 0, quotient(1.0, people)
        self.share = weight * per_person
        self._spread = self.share * (factor * per_person)

    def __call__(self, values: Floats) -> Floats:
        return np.vecdot(self.share, values)[..., None]

    def se(self, influence: Floats) -> Floats:
        return np.sqrt(np.vecdot(self._spread, influence * influence))[..., None]

    def of(self, values: Floats) -> Measure:
        mean = self(values)
        return Measure(mean, self.se(values - mean)).only(self.anyone)


def _of_outcomes(outcomes: Outcomes, forecast: Forecast, mean: _Average) -> dict[str, Measure]:
    observed, rate = outcomes.value, forecast.in_arm(outcomes.arm)
    expected = rate * outcomes.exposure
    error, level = observed - expected, mean(observed)
    squares, deviation = error * error, observed - level
    spread, loss = deviation * deviation, mean.of(squares)
    root, variance = np.sqrt(loss.value), mean(spread)
    varied, unexplained = variance > (_TINY * level) ** 2, loss.value / variance
    found = {
        "rmse": Measure(root, quotient(loss.se, 2 * root), loss.say),
        "brier": loss,
        "r2": Measure(1 - unexplained, mean.se(squares - unexplained * spread) / variance).only(varied),
    }
    if outcomes.kind == "real":
        slope = _slope(expected - mean(expected), deviation, _largest(expected), mean)
        return found | {
            "calibration_slope": slope._replace(say=slope.say > 0),
            "calibration_intercept": mean.of(error),
        }

    binary = outcomes.kind == "binary"
    rate = np.clip(rate, _TINY, 1 - _TINY if binary else None)
    predictor = np.log(rate / (1 - rate) if binary else rate)
    if binary:
        found["c_statistic"] = _concordance(observed, predictor, mean).only(varied)
    else:
        surprise = observed * (np.log(np.maximum(observed, _TINY) / outcomes.exposure) - predictor)
        found["deviance"] = mean.of(2 * (surprise - error))
    finite, spread = varied | ((level > 0) & (not binary)), predictor - mean(predictor)
    constant, sloping = np.ones_like(spread), finite & (mean(spread * spread) > _ROUNDING**2)
    change = _recalibration(outcomes, predictor, np.stack([constant, spread], -2), mean, sloping)
    return found | {
        "calibration_intercept": _recalibration(outcomes, predictor, constant[..., None, :], mean, finite),
        "calibration_slope": change._replace(value=1 + change.value),
    }


def _largest(values: Floats) -> Floats:
    return np.abs(values).max(-1, keepdims=True)


def _slope(predicted: Floats, observed: Floats, size: Floats, mean: _Average) -> Measure:
    """Of centred values. Its say is the variance of the predictions, since its noise is the inverse."""
    variance = mean(predicted * predicted)
    slope = mean(predicted * observed) / variance
    se = mean.se(predicted * (observed - slope * predicted)) / variance
    return Measure(slope, se, variance).only(variance > (_ROUNDING * size) ** 2)


def _recalibration(
    outcomes: Outcomes, predictor: Floats, terms: Floats, mean: _Average, wanted: Any
) -> Measure:
    """The last coefficient of a logistic or Poisson regression on `terms`, with `predictor` as an offset."""
    binary, reach, found = outcomes.kind == "binary", np.abs(terms).mean(-1), UNDEFINED
    coefficients, identity = np.zeros_like(reach), np.eye(terms.shape[-2])
    for _ in range(50):
        odds = np.exp(np.clip(predictor + (coefficients[..., None] * terms).sum(-2), -100, 100))
        fitted = odds / (1 + odds) if binary else odds * outcomes.exposure
        mass = mean.share * (fitted / (1 + odds) if binary else fitted)
        information = (terms * mass[..., None, :]) @ terms.mT
        scale = np.linalg.diagonal(information).prod(-1)
        wanted = wanted & (np.linalg.det(information) > _TINY * scale)[..., None]
        inverse, error = (
            np.linalg.inv(np.where(wanted[..., None], information, identity)),
            outcomes.value - fitted,
        )
        step = np.vecdot(inverse, np.vecdot(terms, (mean.share * error)[..., None, :])[..., None, :])
        length = np.vecdot(np.abs(step), reach)[..., None]
        coefficients += np.where(wanted, step / np.maximum(length, 1.0), 0.0)
        if (settled := wanted & (length < 1e-7)).any():
            influence = (inverse[..., -1, :, None] * terms).sum(-2) * error
            found = Measure(coefficients[..., -1:], mean.se(influence)).only(settled, found)
        if not (wanted := wanted & ~settled).any():
            break
    return found


def _below(rank: np.ndarray, weight: Floats) -> Floats:
    """The weight of lower rank than each row's, and half of that tied with it."""
    tied = totals_by(rank, weight, rank.shape[-1])
    return np.take_along_axis(np.cumsum(tied, -1) - tied / 2, np.broadcast_to(rank, weight.shape), -1)


def _ranks(values: Floats, group: np.ndarray | int = 0) -> np.ndarray:
    """Dense ranks, by group and then by value."""
    key = quotient(values, _largest(values)) + 4 * group
    order, rank = np.argsort(key), np.zeros(key.shape, np.intp)
    rises = np.diff(np.take_along_axis(key, order, -1)) > _TINY
    np.put_along_axis(rank, order[..., 1:], np.cumsum(rises, -1), -1)
    return rank


def _concordance(event: Floats, predictor: Floats, mean: _Average) -> Measure:
    """With DeLong's standard error."""
    rank, risk = _ranks(predictor), mean(event)
    beats = _below(rank, mean.share * (1 - event)) / (1 - risk)
    beaten = 1 - _below(rank, mean.share * event) / risk
    value = mean(event * beats) / risk
    return Measure(value, mean.se(np.where(event > 0, (beats - value) / risk, (beaten - value) / (1 - risk))))


def _of_benefit(outcomes: Outcomes, predicted: Floats, score: Floats, mean: _Average) -> dict[str, Measure]:
    trial, share = outcomes.trial, mean.share
    observed, by_trial = centred(score, share, trial), totals_by(trial, share, outcomes.trials)
    below, middle = _below(_ranks(predicted, trial), share), np.cumsum(by_trial, -1) - by_trial / 2
    position = (below - middle.take(trial, -1)) * quotient(1.0, by_trial).take(trial, -1)
    slope = _slope(centred(predicted, share, trial), observed, _largest(predicted), mean)
    return {
        "benefit_slope": slope,
        "benefit_intercept": mean.of(score - predicted),
        "benefit_qini": mean.of(position * observed).only(slope.say > 0, Measure(0.0, 0.0).only(mean.anyone)),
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
        if (mean := _Average(inside, factor)).anyone:
            table[number] = np.hstack([inside.sum(), mean(predicted), *mean.of(observed)[:2]])
    return table
