"""Effects as ratios, and as absolute differences in risk or rate."""

from typing import Any

import numpy as np

from metamob_bayes.data import IPD, Sample
from metamob_bayes.data.columns import Floats
from metamob_bayes.engine.estimates import Estimates
from metamob_bayes.models.predictor import Cases, Indices, Predictor
from metamob_bayes.numerics.quadrature import NORMAL_QUANTILE

_NUDGE = 1e-4


def exposure_of(ipd: IPD, sample: Sample) -> Floats:
    """Each person's time at risk, or one. Any other offset is part of their rate."""
    name = ipd.roles.exposure
    return np.ones(len(sample.offset)) if name is None else np.exp(ipd._coded.offset_terms[name][sample.kept])


def absolute_effects(
    predictor: Predictor,
    found: Estimates,
    sample: Sample,
    place: Indices,
    limits: Floats,
    periods: int,
    per: Floats,
) -> dict[str, Floats]:
    """By the engine's subgroups: the mean outcome in each arm, and the difference with its 95% interval.

    Each person is predicted in both arms, with their own trial's baseline and the average effect, over the
    first `periods`. Sums are divided by the sum of `per`. `limits` [2, subgroups] are the distances from
    each effect to its interval's ends. They are carried over with the overall risk held fixed, which is
    uncorrelated with the effect, and that risk's own error is added in quadrature.
    """
    subgroups = len(predictor.effects)
    cases = Cases.of(sample, place)
    control, effect = (
        predictor.control(cases)[:, :periods],
        predictor.effect(cases) - predictor.trial_effects[place, sample.trial],
    )
    information = (
        np.asarray(found.cells.weight)[:, :, :periods].sum((1, 2)) / float(found.sigma) ** 2 + 1e-300
    )
    information *= sample.weight.sum() / found.people.sum()
    treated_share = information[:, 1] / information.sum(1)
    total = np.maximum(np.bincount(place, sample.weight * per, subgroups), 1e-300)

    def means(effect_move: Floats, level_move: float = 0.0) -> list[Floats]:
        shift = (level_move - treated_share * effect_move)[place]
        arms = shift, shift + effect + effect_move[place]
        return [
            np.bincount(place, sample.weight * predictor.outcome(control + arm[:, None])[:, -1], subgroups)
            / total
            for arm in arms
        ]

    def difference(effect_move: Floats, level_move: float = 0.0) -> Floats:
        untreated, treated = means(effect_move, level_move)
        return treated - untreated

    still = np.zeros(subgroups)
    untreated, treated = means(still)
    gap = treated - untreated
    level_margin = NORMAL_QUANTILE * (difference(still, _NUDGE) - gap) / _NUDGE / np.sqrt(information.sum(1))
    lower, upper = (
        _limit(gap, difference(move), level_margin, side) for move, side in zip(limits, (-1, 1), strict=True)
    )
    if predictor.family.mean is not np.exp:
        lower, upper = np.clip([lower, upper], -1, 1)
    return {
        "control": untreated,
        "treated": treated,
        "difference": gap,
        "difference_lower": lower,
        "difference_upper": upper,
    }


def _limit(gap: Floats, carried: Floats, level_margin: Floats, side: int) -> Floats:
    # The overall risk scales a difference but cannot change its sign, so near zero it has no say.
    with np.errstate(divide="ignore", invalid="ignore"):
        say = np.nan_to_num(np.clip(carried / gap, 0, 1))
    return gap + side * np.hypot(carried - gap, say * level_margin)


def ratio_columns(effects: Any) -> dict[str, Floats]:
    """From the columns `effect`, `lower` and `upper` of a table or a dict."""
    names = {"ratio": "effect", "ratio_lower": "lower", "ratio_upper": "upper"}
    with np.errstate(over="ignore"):
        return {ratio: np.exp(np.asarray(effects[name], float)) for ratio, name in names.items()}
