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

    def helps(self, prediction: Floats, factor: Floats | float = 1.0) -> bool:
        """A left-out prediction that knows nothing leans against the outcome, and a free slope would use that."""
        centred = self.centred(prediction[:, None])[:, 0]
        varies = self.information @ centred**2 > 1e-18 * (self.information @ prediction**2)
        return bool(varies and self.score @ (factor * centred) > 0)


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


def ridge(working: Working, columns: Floats, factor: Floats, free: Floats) -> tuple[Floats, Floats]:
    """The slopes of `columns` and then of `free`, which has no penalty, and each person's left-out prediction.

    A prediction times `factor` shifts the linear predictor. The penalty is the one that predicts best when each
    person is left out in turn.
    """
    score, information, _ = working
    columns = np.column_stack([columns, free * working.helps(free)])
    centred = working.centred(columns)
    mass = information * factor**2
    spread = np.sqrt(mass @ centred**2)
    scale = np.where(spread > 1e-9 * np.sqrt(mass @ columns**2), 1 / np.maximum(spread, 1e-300), 0.0)
    scale[-1] *= _FREE
    centred *= scale
    sizes, axes = np.linalg.eigh((centred.T * mass) @ centred)
    rotated, pull = centred @ axes, score * factor
    inverse = 1 / (np.maximum(sizes, 0.0)[:, None] + _PENALTIES)
    slopes = inverse * (pull @ rotated)[:, None]
    fitted, reach = rotated @ slopes, rotated**2 @ inverse
    own = reach * (pull[:, None] - mass[:, None] * fitted) / np.maximum(1 - reach * mass[:, None], 1e-6)
    best = np.argmax(2 * pull @ (fitted - own) - mass @ (fitted - own) ** 2)
    chosen = scale * (axes @ slopes[:, best])
    left_out = columns @ chosen - own[:, best]
    helps = working.helps(left_out, factor)
    return chosen * helps, left_out * helps


def blend(working: Working, contrast: Floats, effects: Floats) -> Floats:
    """The weights, none negative, by which some predictions of the effect predict it best within trials."""
    from scipy.optimize import nnls

    root = np.sqrt(working.information)
    columns = (root * contrast)[:, None] * working.centred(effects)
    sizes = np.linalg.norm(columns, axis=0)
    scale = np.where(
        sizes > 1e-9 * np.linalg.norm(root[:, None] * effects, axis=0), 1 / np.maximum(sizes, 1e-300), 0
    )
    response = working.score / np.where(root > 0, root, 1.0)
    unit = max(float(np.linalg.norm(response)), 1e-300)
    return np.asarray(nnls(columns * scale, response / unit)[0] * scale * unit)
