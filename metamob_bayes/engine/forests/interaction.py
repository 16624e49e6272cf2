"""One moderator's interaction with the treatment, from comparisons within trials alone.

Each arm of each trial has its own intercept. The product is of the arm and the moderator, both centred in the
trial, so that neither the trials' effects nor their own prognostic slopes can leak into it.
"""

from typing import NamedTuple

import numpy as np

from metamob_bayes.engine.forests.blending import score_and_information, within_cells
from metamob_bayes.engine.validation.outcomes import Floats, Indices, total_by
from metamob_bayes.families import Family

_MAX_STEPS, _SETTLED, _LONGEST_STEP = 2_000, 1e-7, 3.0
"""About ten steps are usual. Hundreds are needed where a number separates the events completely."""
_COLLINEAR = 1e-9
_LENT_DF, _HANDFUL = 20.0, 10.0


class Table(NamedTuple):
    """The terms of a likelihood."""

    trial: Indices
    arm: Indices
    outcome: Floats
    weight: Floats
    offset: Floats
    moderator: Floats  # [terms, columns]
    others: Floats  # [terms, columns]


class Interaction(NamedTuple):
    estimate: Floats  # [columns]: zero where not `kept`
    covariance: Floats
    kept: Indices
    df: Floats  # of each column, and then of their joint test
    trial_effects: Floats  # [(effect, variance, mean of the first column), trials with both arms]


class _Fit(NamedTuple):
    slopes: Floats
    predictor: Floats
    score: Floats
    information: Floats
    influence: Floats  # [terms, columns]: of each score on the slopes
    leverage: Floats


def fit_interaction(family: Family, table: Table) -> Interaction | None:
    """None if the data cannot estimate it. Events are fitted with Firth's penalty, which keeps estimates finite."""
    table = _informative(family, table)
    if not len(table.trial):
        return None
    trial, arm, _, weight, _, moderator, others = table
    cell = np.unique(2 * trial + arm, return_inverse=True)[1]
    centred = within_cells(np.column_stack([arm, moderator, others]), weight, trial)
    size = moderator.shape[1]
    columns = np.column_stack([centred[:, 1:], centred[:, :1] * centred[:, 1 : 1 + size]])
    used = _independent(within_cells(columns, weight, cell), columns, weight)
    kept = used[used >= columns.shape[1] - size] - (columns.shape[1] - size)
    residual_df = weight.sum() - cell.max() - 1 - len(used)
    if not kept.size or residual_df < 1:
        return None
    columns = columns[:, used]
    fit = _solve(family, table, cell, columns, np.ones(len(cell)))
    if fit is not None and family.mean is None:
        if weight @ fit.score**2 <= 1e-20 * (weight @ table.outcome**2):
            return None
        fit = _solve(family, table, cell, columns, _precision(table, fit))
    if fit is None:
        return None

    own, df = fit.influence[:, -kept.size :], np.full(size + 1, np.inf)
    spread, variance = np.ones(trial.max() + 1), fit.information
    if family.outcome != "binary":
        spread = _dispersion(table, fit)
        variance, found = _sandwich(weight, fit, own, spread[trial])
        df[[*kept, size]] = np.minimum(found, residual_df)
    estimate, covariance = np.zeros(size), np.zeros((size, size))
    estimate[kept] = fit.slopes[-kept.size :]
    covariance[np.ix_(kept, kept)] = (own.T * (weight * variance)) @ own
    level = total_by(cell, weight * (fit.predictor - table.offset - columns @ fit.slopes)) / total_by(
        cell, weight
    )
    mass = total_by(cell, weight * fit.information)
    return Interaction(estimate, covariance, kept, df, _by_trial(table, cell, level, mass, spread))


def _solve(family: Family, table: Table, cell: Indices, columns: Floats, precision: Floats) -> _Fit | None:
    """Fisher scoring, with the cells' intercepts absorbed."""
    weight, predictor = table.weight, table.offset + _start(family, table, cell)
    slopes = np.zeros(columns.shape[1])
    for _ in range(_MAX_STEPS):
        score, information = precision * np.array(score_and_information(family, table.outcome, predictor))
        mass = total_by(cell, weight * information)
        within = within_cells(columns, weight * information, cell)
        influence = within @ np.linalg.inv((within.T * (weight * information)) @ within)
        leverage = information * (1 / mass[cell] + (influence * within).sum(1))
        pull = weight * (score + leverage * _firth(family, predictor))
        step = pull @ influence
        move = within @ step + (total_by(cell, pull) / mass)[cell]
        if family.mean is None or np.abs(move).max() < _SETTLED:
            score -= information * move
            return _Fit(
                slopes + step, predictor + move, score, information, influence, np.minimum(leverage, 1)
            )
        # Leverages near one would make whole steps overshoot for ever.
        share = min(_LONGEST_STEP / np.abs(move).max(), 1.0) / (1 + min(leverage.max(), 1.0) / 2)
        slopes, predictor = slopes + share * step, predictor + share * move
    return None


def _dispersion(table: Table, fit: _Fit) -> Floats:
    """By trial, with one degree of freedom lent by the others."""
    squares = total_by(table.trial, table.weight * fit.score**2)
    expected = total_by(table.trial, table.weight * fit.information * (1 - fit.leverage))
    lent = np.average(fit.information, weights=table.weight)
    return np.asarray((squares + lent * squares.sum() / expected.sum()) / (expected + lent))


def _precision(table: Table, fit: _Fit) -> Floats:
    """Quiet trials count for more. It sets the test's power, and the sandwich keeps the level."""
    own, df = np.log(_dispersion(table, fit)), total_by(table.trial, table.weight * (1 - fit.leverage))
    shrunk = (df * own + _LENT_DF * np.average(own, weights=df)) / (df + _LENT_DF)
    return np.exp(-shrunk)[table.trial]


def _sandwich(weight: Floats, fit: _Fit, own: Floats, spread: Floats) -> tuple[Floats, list[float]]:
    """Each score's variance, and the df of each coefficient and of their joint test.

    Where a coefficient rests on a handful of people, their residuals say little, and their trial's variance
    stands in. The df are Satterthwaite's, as the denominator of Hotelling's test if there are several.
    """
    expected = fit.information * spread
    shares = own * np.sqrt(expected)[:, None]
    parts = [shares[:, [column]] for column in range(own.shape[1])] + [shares]
    say = [(np.linalg.solve((part.T * weight) @ part, part.T).T * part).sum(1) for part in parts]
    trusted = 1 / (1 + _HANDFUL * say[-1])
    variance = trusted * fit.score**2 + (1 - trusted * (1 - fit.leverage)) * expected
    sizes = np.array([part.shape[1] for part in parts])
    wishart = sizes * (sizes + 1) / (2 * (np.array(say) * trusted) ** 2 @ weight)
    return variance, np.maximum(wishart - sizes + 1, 1.0).tolist()


def trial_effects(family: Family, table: Table) -> Floats:
    """As in `Interaction`, for a moderator that may be constant within trials."""
    table = _informative(family, table)
    if not len(table.trial):
        return np.zeros((3, 0))
    cell = np.unique(2 * table.trial + table.arm, return_inverse=True)[1]
    level = _start(family, table, cell)
    score, information = score_and_information(family, table.outcome, table.offset + level)
    mass, spread = total_by(cell, table.weight * information), np.ones(table.trial.max() + 1)
    if family.outcome != "binary":
        spread *= table.weight @ (score**2 / information) / max(table.weight.sum() - len(mass), 1.0)
    return _by_trial(table, cell, total_by(cell, level) / np.bincount(cell), mass, spread)


def _informative(family: Family, table: Table) -> Table:
    """Without the trials that have no events, or nothing else."""
    keep = np.ones(len(table.trial), bool)
    kinds = {"real": [], "count": [table.outcome > 0], "binary": [table.outcome > 0, table.outcome < 1]}
    for kind in kinds[family.outcome]:
        keep &= total_by(table.trial, kind)[table.trial] > 0
    table = Table._make(field[keep] for field in table)
    return table._replace(trial=np.unique(table.trial, return_inverse=True)[1])


def _independent(within: Floats, columns: Floats, weight: Floats) -> Indices:
    """The columns that the cells and the columns before them do not explain."""
    gram, floors = (within.T * weight) @ within, _COLLINEAR * (weight @ columns**2)
    used = []
    for column in range(len(gram)):
        if gram[column, column] > floors[column]:
            used.append(column)
            gram = gram - np.outer(gram[column], gram[column] / gram[column, column])
    return np.array(used, np.intp)


def _start(family: Family, table: Table, cell: Indices) -> Floats:
    """Each term's cell's level, with half an event added."""
    people, total = total_by(cell, table.weight), total_by(cell, table.weight * table.outcome)
    offset = total_by(cell, table.weight * table.offset) / people
    if family.mean is None:
        return np.asarray(total / people - offset)[cell]
    if family.outcome == "count":
        return np.log((total + 0.5) / total_by(cell, table.weight * np.exp(table.offset)))[cell]
    risk = (total + 0.5) / (people + 1)
    level = np.log(risk / (1 - risk)) if family.name == "logit" else np.log(-np.log1p(-risk))
    return np.asarray(level - offset)[cell]


def _firth(family: Family, predictor: Floats) -> Floats | float:
    """What each unit of leverage adds to a score."""
    if family.mean is None:
        return 0.0
    if family.name == "cloglog":
        return (1 - np.exp(np.minimum(predictor, 3.0))) / 2
    return 0.5 - family.expected(predictor) if family.outcome == "binary" else 0.5


def _by_trial(table: Table, cell: Indices, level: Floats, mass: Floats, spread: Floats) -> Floats:
    of_cell = np.full((table.trial.max() + 1, 2), -1)
    of_cell[table.trial, table.arm] = cell
    both = (of_cell >= 0).all(1)
    control, treated = of_cell[both].T
    means = total_by(table.trial, table.weight * table.moderator[:, 0]) / total_by(table.trial, table.weight)
    return np.array(
        [level[treated] - level[control], spread[both] * (1 / mass[control] + 1 / mass[treated]), means[both]]
    )
