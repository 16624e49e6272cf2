"""Small regressions on scores and information, which turn out-of-bag predictions into one score each."""

from typing import NamedTuple

import numpy as np

from metamob_bayes.engine.validation.outcomes import Floats, Indices, total_by
from metamob_bayes.families import Family

_PENALTIES = np.geomspace(1e-4, 1e2, 13)
_FREE = 1e3
"""A column that is stretched this much all but escapes the penalty."""


class Working(NamedTuple):
    """By person, weights included. Scores add up to zero in each cell, which is an arm of a trial."""

    score: Floats
    information: Floats
    cell: Indices

    @staticmethod
    def of(score: Floats, information: Floats, cell: Indices) -> "Working":
        shift = total_by(cell, score) / np.maximum(total_by(cell, information), 1e-300)
        return Working(score - information * shift[cell], information, cell)

    def centred(self, columns: Floats) -> Floats:
        """[people, columns], less their means in each cell."""
        return within_cells(columns, self.information, self.cell)

    def helps(self, prediction: Floats) -> bool:
        """A left-out prediction that knows nothing leans against the outcome, and a free slope would use that."""
        centred = self.centred(prediction[:, None])[:, 0]
        varies = self.information @ centred**2 > 1e-18 * (self.information @ prediction**2)
        return bool(varies and self.score @ centred > 0)


def within_cells(columns: Floats, weight: Floats, cell: Indices) -> Floats:
    mass = np.maximum(total_by(cell, weight), 1e-300)
    means = np.array([total_by(cell, weight * column) / mass for column in columns.T]).reshape(-1, mass.size)
    return np.asarray(columns - means.T[cell])


def score_and_information(family: Family, outcome: Floats, predictor: Floats) -> tuple[Floats, Floats]:
    """Fisher's, for each term of the likelihood."""
    if family.mean is None:
        return outcome - predictor, np.ones_like(predictor)
    binary = family.outcome == "binary"
    predictor = np.clip(predictor, -25, (15 if family.name == "logit" else 2.7) if binary else 300)
    mean = family.expected(predictor)
    variance = mean * (1 - mean) if binary else mean
    if family.name != "cloglog":
        return outcome - mean, variance
    slope = np.exp(predictor) * (1 - mean)
    return slope * (outcome - mean) / variance, slope**2 / variance


def ridge(working: Working, columns: Floats, free: Floats) -> tuple[Floats, Floats]:
    """The slopes of `columns` and then of `free`, which has no penalty, and each person's left-out prediction.

    The penalty is the one that predicts best when each person is left out in turn.
    """
    score, information, _ = working
    columns = np.column_stack([columns, free * working.helps(free)])
    centred = working.centred(columns)
    spread = np.sqrt(information @ centred**2)
    scale = np.where(spread > 1e-9 * np.sqrt(information @ columns**2), 1 / np.maximum(spread, 1e-300), 0.0)
    scale[-1] *= _FREE
    centred *= scale
    sizes, axes = np.linalg.eigh((centred.T * information) @ centred)
    rotated = centred @ axes
    inverse = 1 / (np.maximum(sizes, 0.0)[:, None] + _PENALTIES)
    slopes = inverse * (score @ rotated)[:, None]
    fitted, reach = rotated @ slopes, rotated**2 @ inverse
    own = reach * (score[:, None] - information[:, None] * fitted)
    own /= np.maximum(1 - reach * information[:, None], 1e-6)
    best = np.argmax(2 * score @ (fitted - own) - information @ (fitted - own) ** 2)
    chosen = scale * (axes @ slopes[:, best])
    left_out = columns @ chosen - own[:, best]
    return (chosen, left_out) if working.helps(left_out) else (0 * chosen, 0 * left_out)


def blend(working: Working, contrast: Floats, effects: Floats) -> Floats:
    """The weights, none negative, by which [people, 2] predictions of the effect predict it best within trials."""
    columns = working.centred(contrast[:, None] * working.centred(effects))
    gram, pull = (columns.T * working.information) @ columns, working.score @ columns
    usable = np.diag(gram) > 1e-18 * (working.information @ effects**2)
    alone = np.where(usable, np.maximum(pull, 0.0) / np.where(usable, np.diag(gram), 1.0), 0.0)
    choices = list(np.diag(alone))
    if usable.all() and np.linalg.det(gram) > 1e-6 * np.diag(gram).prod():
        both = np.linalg.solve(gram, pull)
        choices += [both] * bool((both > 0).all())
    return np.asarray(max(choices, key=lambda weights: float(weights @ pull)))
