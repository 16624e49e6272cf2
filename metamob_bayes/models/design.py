"""The columns of a model besides its intercepts and effects, and their names."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from metamob_bayes.data import Coding, Sample
from metamob_bayes.data.columns import Floats
from metamob_bayes.errors import InputError
from metamob_bayes.models.terms import Term

MAX_TERMS = 2_000
Trials = NDArray[np.integer] | None


@dataclass(frozen=True, eq=False)
class Design:
    """Main effects, then products with the treatment. A trial of None stands for the population."""

    main: tuple[Term, ...]
    moderators: tuple[Term, ...] = ()
    trial_means: Floats | None = None  # [columns, trials]: if they are taken out, less the overall mean

    def __post_init__(self) -> None:
        names = ["intercept", "treatment", *self.names]
        if len(names) > MAX_TERMS:
            raise InputError(
                f"The model has {len(names):,} terms, and the limit is {MAX_TERMS:,}. Use fewer columns."
            )
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise InputError(
                f"Two terms of the model would be called {twice!r}. Rename the column of that name."
            )

    @functools.cached_property
    def main_names(self) -> list[str]:
        return [name for term in self.main for name in term.names]

    @functools.cached_property
    def names(self) -> list[str]:
        return self.main_names + [f"treatment:{name}" for term in self.moderators for name in term.names]

    @property
    def codings(self) -> tuple[Coding, ...]:
        """Of the data's columns that any term needs."""
        return codings_of((*self.main, *self.moderators))

    @property
    def sizes(self) -> list[int]:
        """The number of columns of each term."""
        return [len(term.names) for term in (*self.main, *self.moderators)]

    @property
    def partners(self) -> list[int]:
        """For each column, that of its main effect if it is an interaction that has one, and otherwise -1."""
        main = {f"treatment:{name}": position for position, name in enumerate(self.main_names)}
        return [main.get(name, -1) for name in self.names]

    def within_trials(self, sample: Sample) -> "Design":
        """With each column centred in its trial, so that differences between trials inform no coefficient."""
        columns = np.array(_columns((*self.main, *self.moderators), sample.values)).reshape(
            len(self.names), len(sample.trial)
        )
        people = np.bincount(sample.trial, sample.weight)
        means = (
            np.array([np.bincount(sample.trial, sample.weight * column) for column in columns]).reshape(
                -1, len(people)
            )
            / people
        )
        return replace(self, trial_means=means - (means @ people / people.sum())[:, None])

    def main_columns(self, values: Mapping[str, Floats], trial: Trials) -> list[Floats]:
        return self._centred(_columns(self.main, values), 0, trial)

    def moderator_columns(self, values: Mapping[str, Floats], trial: Trials) -> list[Floats]:
        """Before they are multiplied by the treatment."""
        return self._centred(_columns(self.moderators, values), len(self.main_names), trial)

    def prognostic_part(self, values: Mapping[str, Floats], trial: Trials, slopes: Floats) -> Floats | float:
        """What the main effects add to each person's linear predictor."""
        return _weighted_sum(self.main_columns(values, trial), slopes[: len(self.main_names)])

    def effect_part(self, values: Mapping[str, Floats], trial: Trials, slopes: Floats) -> Floats | float:
        """What the moderators add to each person's treatment effect."""
        return _weighted_sum(self.moderator_columns(values, trial), slopes[len(self.main_names) :])

    def averaging(self, sample: Sample, weight: Floats) -> Floats:
        """For each column, what its coefficient counts towards the effect averaged with `weight`."""
        shares = weight / weight.sum()
        means = [shares @ column for column in self.moderator_columns(sample.values, sample.trial)]
        return np.array([0.0] * len(self.main_names) + means)

    def _centred(self, columns: list[Floats], first: int, trial: Trials) -> list[Floats]:
        if self.trial_means is None or trial is None:
            return columns
        return [
            column - means[trial] for column, means in zip(columns, self.trial_means[first:], strict=False)
        ]


@dataclass(frozen=True, eq=False)
class Score:
    """A term that is another model's linear predictor."""

    name: str
    design: Design
    intercept: float
    slopes: Floats

    @property
    def codings(self) -> tuple[Coding, ...]:
        return codings_of(self.design.main)

    @property
    def names(self) -> list[str]:
        return [self.name]

    def columns(self, values: Mapping[str, Floats]) -> list[Floats]:
        return [np.asarray(self.intercept + self.design.prognostic_part(values, None, self.slopes))]


def codings_of(terms: Sequence[Term]) -> tuple[Coding, ...]:
    return tuple(dict.fromkeys(coding for term in terms for coding in term.codings))


def _columns(terms: Sequence[Term], values: Mapping[str, Floats]) -> list[Floats]:
    return [column for term in terms for column in term.columns(values)]


def _weighted_sum(columns: list[Floats], slopes: Floats) -> Floats | float:
    # Column by column, so that a row's sum does not depend on how a matrix library groups the rows.
    return sum((slope * column for slope, column in zip(slopes, columns, strict=True)), 0.0)
