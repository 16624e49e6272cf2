"""A fitted model as one explicit regression: its rows, its centred columns, and the coordinates that have priors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from metamob_bayes.data.columns import Floats
from metamob_bayes.models.arrays import engine_rows, require_size
from metamob_bayes.models.design import Design
from metamob_bayes.models.predictor import Cases, Indices
from metamob_bayes.models.result import Model
from metamob_bayes.models.tree import Tree
from metamob_bayes.numerics.buckets import bucket


class Terms(NamedTuple):
    """The terms of the likelihood: people or, for survival, their periods at risk."""

    person: Indices
    subgroup: Indices  # as the engine numbers them
    trial: Indices
    period: Indices
    arm: Indices
    outcome: Floats
    weight: Floats
    offset: Floats
    covariates: Floats  # the design's columns
    predictor: Floats  # the fit's

    @staticmethod
    def of(fit: Model, design: Design) -> "Terms":
        sample = fit._sample
        rows = engine_rows(fit._specification.structure, sample, design, fit._specification.live_periods)
        used = np.count_nonzero(rows.weight)
        person = (
            np.arange(used)
            if rows.periods is None
            else np.asarray(rows.periods.person)[:used].astype(np.intp)
        )
        period = np.arange(used) - np.searchsorted(person, person)
        cases = Cases.of(sample, fit._places(sample.values, len(sample.trial)))
        predictor = fit._predictor.control(cases) + (sample.treated * fit._predictor.effect(cases))[:, None]
        return Terms(
            person,
            cases.place[person],
            sample.trial[person].astype(np.intp),
            period,
            sample.treated[person].astype(np.intp),
            np.asarray(rows.outcome)[:used],
            np.asarray(rows.weight)[:used],
            np.asarray(rows.offset)[:used],
            np.asarray(rows.covariates)[:used, : len(design.names)],
            predictor[person, period],
        )

    def merged(self) -> "Terms":
        """With equal rows as one of greater weight. Without covariates, a few rows for each trial are left."""
        parts = [self.subgroup, self.trial, self.period, self.arm, self.outcome, self.offset, self.covariates]
        keys = pd.util.hash_pandas_object(pd.DataFrame(np.column_stack(parts)), index=False)
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        return Terms._make(part[first] for part in self)._replace(
            weight=np.bincount(group, self.weight).astype(float)
        )


@dataclass(frozen=True)
class Layout:
    """The columns are each subgroup's intercept, each one's effect, the design's, and each later period's.

    Stratified baselines have no columns for intercepts and periods. Covariates are centred.
    """

    design: Design
    subgroups: int
    periods: int
    stratified: bool
    sets: int  # of random effects
    trials: int
    means: Floats  # of the design's columns, before they are multiplied by the treatment
    treated: float  # the share of people

    @staticmethod
    def of(fit: Model, design: Design) -> "Layout":
        sample, specification = fit._sample, fit._specification
        share = sample.weight / sample.weight.sum()
        means = [share @ column for column in _before_treatment(design, fit)]
        subgroups = len(fit.root.places) if isinstance(fit, Tree) else 1
        return Layout(
            design,
            subgroups,
            max(len(specification.live_periods), 1),
            specification.structure.stratified,
            1 if fit._estimates.by_subgroup is None else subgroups,
            len(specification.trials.levels),
            np.array(means),
            float(share @ sample.treated),
        )

    @property
    def intercepts(self) -> slice:
        return slice(0, 0 if self.stratified else self.subgroups)

    @property
    def effects(self) -> slice:
        return slice(self.intercepts.stop, self.intercepts.stop + self.subgroups)

    @property
    def slopes(self) -> slice:
        return slice(self.effects.stop, self.effects.stop + len(self.means))

    @property
    def later_periods(self) -> slice:
        return slice(self.slopes.stop, self.slopes.stop + (0 if self.stratified else self.periods - 1))

    @property
    def width(self) -> int:
        return self.later_periods.stop

    @property
    def is_interaction(self) -> np.ndarray:
        return np.arange(len(self.means)) >= len(self.design.main_names)

    @property
    def trial_capacity(self) -> int:
        return bucket(self.trials, 8, halves=True)

    def unit(self, terms: Terms) -> Indices:
        return terms.subgroup % self.sets * self.trial_capacity + terms.trial

    def columns(self, terms: Terms) -> Floats:
        require_size(len(terms.arm), self.width)
        matrix, row = np.zeros((len(terms.arm), self.width)), np.arange(len(terms.arm))
        matrix[row, self.effects.start + terms.subgroup] = terms.arm
        matrix[:, self.slopes] = terms.covariates - self.means * np.where(
            self.is_interaction, terms.arm[:, None], 1
        )
        if not self.stratified:
            matrix[row, terms.subgroup] = 1
            matrix[:, self.later_periods] = terms.period[:, None] == np.arange(1, self.periods)
        return matrix

    def structural_basis(self) -> Floats:
        """The coordinates that are not slopes. An intercept is the level midway, so neither arm is special."""
        basis = np.eye(self.width)
        if not self.stratified:
            basis[self.intercepts, self.effects] = -self.treated * np.eye(self.subgroups)
        return basis[
            :, np.r_[self.intercepts, self.effects if self.treated else slice(0), self.later_periods]
        ]


class Coordinates(NamedTuple):
    basis: Floats  # [systems, columns, coordinates]
    term: Indices  # [coordinates]: which interaction each belongs to, or -1


def standardized(fit: Model, layout: Layout) -> Coordinates:
    """Each term's columns are made orthonormal over people, so that no prior depends on units or reference levels."""
    design, structural = layout.design, layout.structural_basis()
    centred = [
        column - mean for column, mean in zip(_before_treatment(design, fit), layout.means, strict=True)
    ]
    share, kept = fit._sample.weight / fit._sample.weight.sum(), np.asarray(fit._estimates.kept)
    blocks, term = [structural], [-1] * structural.shape[1]
    for index, columns in enumerate(np.split(np.arange(len(centred)), np.cumsum(design.sizes))[:-1]):
        if (used := columns[kept[columns]]).size:
            values = np.stack([centred[column] for column in used])
            block = np.zeros((layout.width, len(used)))
            block[layout.slopes.start + used] = np.linalg.inv(
                np.linalg.cholesky((values * share) @ values.T)
            ).T
            blocks.append(_against_mean_arm(layout, block, kept))
            term += [max(index - len(design.main), -1)] * len(used)
    return Coordinates(np.concatenate(blocks, axis=1)[None], np.array(term))


def along_scores(fit: Model, layout: Layout, slopes: Floats, main_effect: bool) -> tuple[Coordinates, Floats]:
    """A risk model's coordinates for each row of first-stage `slopes`, and the SD of each of those scores.

    The layout has every covariate twice. The last coordinate is the score's interaction, and the one before
    it the main effect, if there is one.
    """
    count, share = slopes.shape[1], fit._sample.weight / fit._sample.weight.sum()
    centred = (
        np.stack(layout.design.main_columns(fit._sample.values, fit._sample.trial))
        - layout.means[:count, None]
    )
    spread = np.sqrt(((slopes @ ((centred * share) @ centred.T)) * slopes).sum(1))
    structural, direction = layout.structural_basis(), slopes / spread[:, None]
    basis = np.zeros((len(slopes), layout.width, structural.shape[1] + 1 + main_effect))
    basis[..., : structural.shape[1]] = structural
    main, interaction = np.split(np.arange(layout.width)[layout.slopes], 2)
    basis[:, interaction, -1] = direction
    if main_effect:
        basis[:, main, -2], basis[:, main, -1] = direction, -layout.treated * direction
    return Coordinates(basis, np.array([-1] * (basis.shape[2] - 1) + [0])), spread


def _against_mean_arm(layout: Layout, block: Floats, kept: np.ndarray) -> Floats:
    """An interaction is taken with the treatment less its mean, which leaves its main effect that of both arms."""
    slopes = block[layout.slopes]
    for column, partner in enumerate(layout.design.partners):
        if partner >= 0 and kept[partner]:
            slopes[partner] -= layout.treated * slopes[column]
    return block


def _before_treatment(design: Design, fit: Model) -> list[Floats]:
    values, trial = fit._sample.values, fit._sample.trial
    return design.main_columns(values, trial) + design.moderator_columns(values, trial)
