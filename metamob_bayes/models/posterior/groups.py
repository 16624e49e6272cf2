"""The posterior of mean outcomes in groups of the fitted people: everyone, subgroups or strata of risk."""

from collections.abc import Callable

import numpy as np

from metamob_bayes.data import Sample
from metamob_bayes.data.columns import Floats
from metamob_bayes.models.clinical_scales import exposure_of
from metamob_bayes.models.design import Design
from metamob_bayes.models.posterior.draws import Draws
from metamob_bayes.models.posterior.mixing import share_of
from metamob_bayes.models.posterior.predicting import controls_of, effects_of
from metamob_bayes.models.posterior.working_model import sum_by
from metamob_bayes.models.predictor import Cases, Indices
from metamob_bayes.models.result import Model

_NUMBERS, _FEWEST_DRAWS = 20_000_000, 500
"""Large data are averaged over fewer draws, but never under these."""
_AT_ONCE = 2**21


def group_means(
    fit: Model, design: Design, draws: Draws, group_of: Callable[[Sample], Indices], groups: int
) -> Floats:
    """By [quantity, group, draw]: the effect on the link scale, and the outcome without and with treatment.

    As in a fit, each person has their own trial's baseline and the average effect.
    """
    specification, versions = fit._specification, len(fit.imputations or [None])
    periods = specification.periods_to_horizon
    size = len(fit._sample.trial) * draws.baselines.shape[2]
    count = -(-max(_NUMBERS // size, _FEWEST_DRAWS) // versions)
    parts = []
    for index, sample in enumerate(fit._samples()):
        own = draws.part(share_of(index, versions))
        own = own.part(np.unique(np.linspace(0, len(own.effects) - 1, count).astype(np.intp)))
        own = own._replace(trial_effects=0 * own.trial_effects)
        cases = Cases.of(sample, fit._places(sample.values, len(sample.trial)))
        group, weight = group_of(sample), sample.weight
        per = exposure_of(fit.ipd, sample)
        totals = np.array([np.bincount(group, part, groups) for part in (weight, weight * per, weight * per)])
        for first in range(0, len(own.effects), step := max(_AT_ONCE // size, 1)):
            some = own.part(slice(first, first + step))
            effect, control = (
                effects_of(some, design, cases, False),
                controls_of(some, design, cases, False)[..., :periods],
            )
            values = [
                effect,
                *(
                    fit._predictor.outcome((control + move).reshape(-1, periods))[:, -1].reshape(effect.shape)
                    for move in (0.0, effect[..., None])
                ),
            ]
            sums = np.array([sum_by(weight, value, group, groups) for value in values])
            # A group that one imputation leaves empty is NaN in its draws.
            parts.append(sums / np.where(totals > 0, totals, np.nan)[..., None])
    return np.concatenate(parts, axis=2)
