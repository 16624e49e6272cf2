"""What a treatment rule achieves, at many thresholds at once."""

import numpy as np

from metamob_bayes.engine.validation.outcomes import (
    Floats,
    Forecast,
    Indices,
    Outcomes,
    censoring_factor,
    centred,
    effect_scores,
    quotient,
    total_by,
)

QUANTITIES = (
    "share_treated",
    "effect_recommended",
    "effect_not_recommended",
    "gap",
    "gap_within_trials",
    "overall_benefit",
    "treat_all",
    "overall_less_treat_all",
)
SHARE, RECOMMENDED, OTHERS, GAP, GAP_WITHIN, OVERALL, TREAT_ALL, BEYOND = range(len(QUANTITIES))
_LITTLE = 1e-12


def rule_effects(
    outcomes: Outcomes,
    forecast: Forecast,
    weight: Floats,
    ranking: Floats,
    cuts: Floats,
    fold: Indices | None = None,
) -> Floats:
    """[cuts, quantities, 3]: value, SE and say, when those with `ranking` at most a cut are treated.

    `cuts` ascend. A group that lacks an arm has no effect. `fold` marks the rows that share a fitted model.
    """
    score, weight = effect_scores(outcomes, forecast, weight, censoring_factor(outcomes, weight))
    step, people = np.searchsorted(cuts, ranking), weight.sum()
    if not people:
        return np.broadcast_to([np.nan, np.nan, 0.0], (len(cuts), len(QUANTITIES), 3))

    def sides(values: Floats, group: Indices | int = 0) -> Floats:
        """[2, groups, cuts]: sums over those recommended, and over the others."""
        slots = len(cuts) + 1
        sums = total_by(group * slots + step, values, (int(np.max(group)) + 1) * slots).reshape(-1, slots)
        return np.stack([np.cumsum(sums, axis=1)[:, :-1], np.cumsum(sums[:, ::-1], axis=1)[:, -2::-1]])

    average = weight @ score / people
    deviation = score - average
    variance = weight @ deviation**2 / people
    # A fold with a large effect by chance gets a model with a small one, which would pass for a reversed gap.
    contrast = deviation if fold is None else centred(score, weight, fold)
    stratum = outcomes.trial if fold is None else fold * outcomes.trials + outcomes.trial

    by_arm = sides(weight, outcomes.arm)
    size, present = by_arm.sum(1), by_arm.min(1) > 0
    mean, square = (quotient(sides(weight * part)[:, 0], size) for part in (contrast, contrast**2))
    # One more person of the usual variance keeps a tiny group from looking precise.
    error = quotient((size * np.maximum(square - mean**2, 0) + variance) / (size + 1), size)
    share = size / people

    within = centred(score, weight, stratum)
    count, total, squares = (sides(weight * part, stratum) for part in (1.0, within, within**2))
    other = quotient(count[::-1], count.sum(0))
    spread = (count[0] * other[0]).sum(0)
    gap_within = quotient(total[0].sum(0), spread)
    within_error = quotient((other**2 * squares).sum((0, 1)), spread**2)

    forgone, forgone_square = (sides(weight * part)[1, 0] / people for part in (score, score**2))
    overall, both, always = average - 2 * forgone, present.all(0), np.ones(len(cuts))
    # The groups and their gap get the same say, so that their averages add up. A lone group counts for little.
    parted = share[0] * share[1] * both
    rows = [
        (share[0], share[0] * share[1] / people, always),
        (average + mean[0], error[0], parted + _LITTLE * present[0]),
        (average + mean[1], error[1], parted + _LITTLE * present[1]),
        (mean[0] - mean[1], error.sum(0), parted),
        (gap_within, within_error, spread / people * both),
        (overall, (variance + average**2 - overall**2) / people, always),
        (average * always, variance / people * always, always),
        (-2 * forgone, 4 * (forgone_square - forgone**2) / people, always),
    ]
    found = np.array(rows).transpose(2, 0, 1)
    found[..., 1] = np.sqrt(np.maximum(found[..., 1], 0))
    found[found[..., 2] == 0, :2] = np.nan
    return found


def response_to_shift(share: Floats) -> Floats:
    """[cuts, quantities]: how far each moves if everyone's effect moves by one."""
    response = np.zeros((len(share), len(QUANTITIES)))
    response[:, [RECOMMENDED, OTHERS, TREAT_ALL]] = 1
    response[:, OVERALL], response[:, BEYOND] = 2 * share - 1, 2 * share - 2
    return response
