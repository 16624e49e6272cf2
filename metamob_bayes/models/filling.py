"""Plausible values for a new person's missing covariates, given those that the person has.

The model is the mean and covariance of the completed covariates, with labels as indicators. It sees no
outcome and holds no rows. Missing columns are drawn one after another, each from its linear regression on
all that is known by then. The draws come from a fixed, balanced design, so nothing is random.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from metamob_bayes.data import Coding, Sample
from metamob_bayes.data.columns import Floats
from metamob_bayes.models.predictor import Indices
from metamob_bayes.numerics.batches import stream

DRAWS = 128
FEW_VALUES = 10
"""A number with at most this many values is drawn as one of them."""
_ENOUGH_ROWS = 200_000
_PEOPLE_A_SLICE = 5
_RIDGE = 1e-6
_SHARES = (np.arange(DRAWS) + 0.5) / DRAWS


@dataclass(frozen=True, eq=False)
class _Variable:
    name: str
    categories: Floats | None  # the most common first, if it is drawn by the chance of each
    grid: Floats | None  # the values of a number that has few

    @property
    def width(self) -> int:
        return 1 if self.categories is None else len(self.categories)

    def columns(self, values: Floats) -> Floats:
        if self.categories is None:
            return values[..., None]
        if self.grid is None:
            return (values[..., None] == self.categories).astype(float)
        second = (values - self.categories[0]) / (self.categories[1] - self.categories[0])
        return np.stack([1 - second, second], axis=-1)

    def draw(self, expected: Floats, noise: Floats, share: Floats) -> Floats:
        """From the expected `columns`, by [draw, person, column]."""
        if self.categories is not None:
            chances = np.cumsum(np.clip(expected, 0, 1), axis=-1)
            return self.categories[(chances < share[:, None, None] * chances[..., -1:]).sum(-1)]
        value = expected[..., 0] + noise[:, None]
        if self.grid is None:
            return value
        return self.grid[np.searchsorted((self.grid[1:] + self.grid[:-1]) / 2, value)]


@dataclass(frozen=True, eq=False)
class CovariateModel:
    variables: tuple[_Variable, ...]
    mean: Floats  # [columns]
    scale: Floats
    correlation: Floats
    trial_means: Floats  # [trials, columns], standardized
    within_trial: Floats  # the covariance about those
    shapes: Floats  # [columns, draws]: of a column's residuals, ascending, with mean 0 and variance 1

    @property
    def names(self) -> list[str]:
        return [variable.name for variable in self.variables]

    def draws(self, values: Mapping[str, Floats], rows: int, trial: Indices | None) -> dict[str, Floats]:
        """Each variable by [draw, person]. One that `values` lacks is missing for everyone."""
        given = np.array([values.get(name, np.full(rows, np.nan)) for name in self.names])
        drawn = np.repeat(given[:, None], DRAWS, axis=1)
        patterns, pattern_of = np.unique(np.isnan(given.T), axis=0, return_inverse=True)
        for number, missing in enumerate(patterns):
            people = np.flatnonzero(pattern_of.ravel() == number)
            own_trial = None if trial is None else trial[people]
            for position, value in self._fill(given[:, people], missing, own_trial):
                drawn[position][:, people] = value
        return dict(zip(self.names, drawn, strict=True))

    def _fill(self, given: Floats, missing: Floats, trial: Indices | None) -> Iterable[tuple[int, Floats]]:
        """For people who lack the same variables."""
        ends = np.cumsum([0, *(variable.width for variable in self.variables)])
        order = np.argsort(missing, kind="stable").tolist()
        columns = np.concatenate([np.arange(ends[position], ends[position + 1]) for position in order])
        covariance = (self.correlation if trial is None else self.within_trial)[np.ix_(columns, columns)]
        root = np.linalg.cholesky(covariance + _RIDGE * np.eye(len(columns)))
        scale = self.scale[columns]
        centre = self.mean[columns] + (0.0 if trial is None else self.trial_means[trial][:, columns] * scale)
        expected, start = np.broadcast_to(centre, (1, given.shape[1], len(columns))), 0
        for position in order:
            variable, value = self.variables[position], given[position][None]
            own, later = slice(start, start + variable.width), slice(start + variable.width, None)
            here, expected = np.split(expected, [variable.width], axis=2)
            if missing[position]:
                rank = stream(0, position).permutation(DRAWS)
                spread = scale[start] * np.sqrt(max(root[start, start] ** 2 - _RIDGE, 0.0))
                value = variable.draw(here, spread * self.shapes[columns[start], rank], _SHARES[rank])
                yield position, value
            slopes = np.linalg.solve(root[own, own].T, root[later, own].T) * scale[later] / scale[own, None]
            expected, start = expected + (variable.columns(value) - here) @ slopes, own.stop


def learn_covariates(samples: Iterable[Sample], codings: Sequence[Coding], arm: str | None) -> CovariateModel:
    """From as many completed samples as give enough rows. With a name for it, the arm is a covariate too."""
    samples = iter(samples)
    first = next(samples)
    used = [first, *itertools.islice(samples, _ENOUGH_ROWS // len(first.trial))]
    weight, trial = np.tile(first.weight, len(used)) / len(used), np.tile(first.trial, len(used))
    variables, blocks = [], []
    # In order of name, so that it does not matter how the columns were listed.
    for coding in sorted(
        [*codings, *([Coding(arm, "numeric")] if arm else [])], key=lambda coding: coding.name
    ):
        values = np.concatenate(
            [sample.treated if coding.name == arm else sample.values[coding.name] for sample in used]
        )
        variables.append(_variable(coding, values, weight))
        blocks.append(variables[-1].columns(values))
    # Column by column in memory, since that is how it is summed and sorted.
    table, shares = np.vstack([block.T for block in blocks]).T, weight / weight.sum()
    mean = shares @ table
    table -= mean
    scale = np.where(np.ptp(table, axis=0) > 0, np.sqrt(shares @ table**2), 1.0)
    table /= scale
    correlation = (shares[:, None] * table).T @ table
    residuals = np.linalg.inv(correlation + _RIDGE * np.eye(len(mean))) @ table.T
    shapes = np.array([_shape(column, shares, weight.sum()) for column in residuals])

    people = np.bincount(trial, weight)[:, None]
    means = np.stack([np.bincount(trial, weight * column) for column in table.T], axis=1) / people
    table -= means[trial]
    within = (shares[:, None] * table).T @ table
    # A small trial's mean is mostly noise, so one average person joins it, unless nothing varies within trials.
    means *= people / (people + (np.diag(within) > _RIDGE))
    return CovariateModel(tuple(variables), mean, scale, correlation, means, within, shapes)


def _variable(coding: Coding, values: Floats, weight: Floats) -> _Variable:
    distinct, which = np.unique(values, return_inverse=True)
    commonest = distinct[np.argsort(-np.bincount(which, weight), kind="stable")]
    if coding.kind != "numeric":
        return _Variable(coding.name, commonest, None)
    grid = distinct if len(distinct) <= FEW_VALUES else None
    return _Variable(coding.name, commonest if len(distinct) == 2 else None, grid)


def _shape(residuals: Floats, shares: Floats, people: float) -> Floats:
    """From the means of slices, since a quantile is one person's value and a saved model holds the shape."""
    order, slices = np.argsort(residuals), min(max(round(people) // _PEOPLE_A_SLICE, 2), DRAWS)
    passed, total = (np.append(0.0, np.cumsum(part[order])) for part in (shares, shares * residuals))
    edges = np.linspace(0, 1, slices + 1)
    means = np.diff(np.interp(edges, passed, total)) * slices
    quantiles = np.interp(_SHARES, (edges[1:] + edges[:-1]) / 2, means)
    centred: Floats = quantiles - quantiles.mean()
    return centred / (float(centred.std()) or 1.0)
