"""Whether the trials differ by more, or by less, than the prior expects. It needs no compiled program."""

import math
from typing import NamedTuple

import numpy as np

from metamob_bayes.data.columns import Floats
from metamob_bayes.models.fitting import Fitted
from metamob_bayes.models.inference import between_trial_df
from metamob_bayes.models.result import Model
from metamob_bayes.priors.covariance import EFFECT, CovariancePrior
from metamob_bayes.workflows.few_trials.settled import arm_gap_weights

FALSE_ALARMS = 0.01
"""In each direction and for each tau, where tau does come from the prior."""
# Even in the logit, since a conflict is decided in the prior's tails.
_LEVELS = 1 / (1 + np.exp(-np.linspace(-12, 12, 241)))
_WEIGHTS = _LEVELS * (1 - _LEVELS) / (_LEVELS @ (1 - _LEVELS))


class Conflict(NamedTuple):
    term: int
    more: bool  # heterogeneity than the prior expects
    p: float  # one-sided


def conflicts(fit: Model, prior: CovariancePrior | None = None) -> list[Conflict]:
    return [
        Conflict(term, chance < 0.5, min(chance, 1 - chance))
        for term, chance in chances_of_more(fit, prior).items()
        # The subgroups' own effects average out within a trial, so trials that agree say nothing against them.
        if chance < FALSE_ALARMS or (1 - chance < FALSE_ALARMS and fit._estimates.by_subgroup is None)
    ]


def chances_of_more(fit: Model, prior: CovariancePrior | None = None) -> dict[int, float]:
    """For each tau with a proper prior, the chance under that prior of trials at least as unlike as these."""
    if (prior := prior or fit.prior) is None:
        return {}
    chances, fits = {}, fit._pool.own if fit._pool else [Fitted(fit._specification, fit._estimates)]
    for term in fit._specification.structure.random_terms[::-1]:
        marginal = prior.marginal(term)
        with np.errstate(over="ignore"):
            taus = marginal.quantiles(_LEVELS)
        if taus is not None:
            each = [_chance(one, term, taus.clip(max=1e100), marginal.relative) for one in fits]
            if None not in each:
                chances[term] = float(np.mean(np.array(each)))
    return chances


def _chance(fit: Fitted, term: int, taus: Floats, relative: bool) -> float | None:
    """Given the true tau, Cochran's generalized Q is chi-squared. Its tail is averaged over the prior."""
    value, weight = _departures(fit, term)
    specification, found = fit
    spent = specification.trials_informing[term] - between_trial_df(specification, found, term)
    if len(value) <= spent:
        return None
    sigma = float(found.sigma)
    precision = 1 / (sigma**2 / weight + (taus[:, None] * (sigma if relative else 1.0)) ** 2)
    mean = precision @ value / precision.sum(1)
    q = (precision * (value - mean[:, None]) ** 2).sum(1)
    return min(float(_WEIGHTS @ _chi_squared_tail(q, len(value) - spent)), 1.0)


def _departures(fit: Fitted, term: int) -> tuple[Floats, Floats]:
    """Each informative trial's unshrunk effect or control level, less its subgroups', and its weight."""
    found, subgroups = fit.estimates, fit.specification.structure.subgroups
    response, weights = np.asarray(found.cells.response), np.asarray(found.cells.informative_weight)
    if term == EFFECT:
        value, weight = response[..., 1] - response[..., 0], arm_gap_weights(weights)
    else:
        value, weight = response[..., 0], weights[..., 0]
    value = value - np.asarray(found.estimate)[term * subgroups : (term + 1) * subgroups, None, None]
    total = weight.sum((0, 2))
    return (weight * value).sum((0, 2))[total > 0] / total[total > 0], total[total > 0]


def _chi_squared_tail(q: Floats, df: int) -> Floats:
    """By its finite series, since SciPy takes longer to import than a summary takes to print."""
    half, powers = np.maximum(q / 2, 1e-300), np.arange(df / 2 - 1, -0.25, -1)
    log_terms = np.log(half)[:, None] * powers - half[:, None] - [math.lgamma(power + 1) for power in powers]
    return np.exp(log_terms).sum(1) + df % 2 * np.array([math.erfc(root) for root in np.sqrt(half)])
