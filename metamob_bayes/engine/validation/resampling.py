"""Bootstrap samples and folds within trial and arm, as row weights."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from metamob_bayes.engine.validation.outcomes import Floats, Indices, total_by
from metamob_bayes.errors import InputError

MAX_PEOPLE = 20_000_000


class Population(NamedTuple):
    """One entry for each person, cell by cell. A row of weight 3 is three people, and one of 0.4 is one."""

    row: Indices
    weight: Floats
    cell: Indices
    first: Indices  # of the person's cell
    size: Indices  # of the person's cell
    cell_weights: Floats
    rows: int

    @staticmethod
    def of(trial: Indices, arm: Indices, weight: Floats, contents: Sequence[Floats]) -> "Population":
        """People are ordered by their `contents`, the outcome first, so that row order and labels have no say."""
        copies = np.ceil(weight).astype(np.intp)
        if weight.sum() > MAX_PEOPLE:
            raise InputError(
                f"The weights count {weight.sum():,.0f} people, and at most {MAX_PEOPLE:,} can be resampled. "
                "Check that they are frequencies, or analyse a sample."
            )
        sums = [total_by(trial, weight * np.nan_to_num(values)) for values in contents[::-1]]
        by_trial = [*sums, total_by(trial, weight * arm), total_by(trial, weight)]
        cell = 2 * np.argsort(np.lexsort(by_trial))[trial] + arm
        order = np.lexsort([*contents[::-1], cell])
        row = np.repeat(order, copies[order])
        cell, sizes = cell[row], np.bincount(cell[row])
        share = weight[row] / copies[row]
        first = np.cumsum(sizes) - sizes
        return Population(row, share, cell, first[cell], sizes[cell], total_by(cell, share), len(weight))

    def resample(self, random: np.random.Generator) -> Floats:
        """Each row's weight in a bootstrap sample. Every cell keeps its total."""
        drawn = self.first + (random.random(len(self.row)) * self.size).astype(np.intp)
        weight = self.weight[drawn]
        weight *= self.cell_weights[self.cell] / total_by(self.cell, weight)[self.cell]
        return total_by(self.row[drawn], weight, self.rows)

    def fold(self, random: np.random.Generator, folds: int, held: int) -> tuple[Floats, Floats]:
        """Each row's weight outside and inside one fold. Each cell is dealt out evenly."""
        shuffled = np.argsort(self.cell + random.random(len(self.row)))
        inside = np.zeros(len(self.row), bool)
        inside[shuffled[held::folds]] = True
        return total_by(self.row, self.weight * ~inside), total_by(self.row, self.weight * inside)
