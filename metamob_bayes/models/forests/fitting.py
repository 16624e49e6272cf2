"""Fit a forest to one table.

1. A mixed model takes out the trials' baselines and effects, and trees of the outcome are grown on the rest.
2. Their out-of-bag predictions and a ridge regression make a prognostic score, which the mixed model takes out too.
3. Trees of the effect are grown on what is then left, and the first trees, cut back, get effects from it too.
4. Both sets' out-of-bag effects and a ridge regression's are blended into a benefit score.
5. The mixed model with both scores predicts.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from metamob_bayes.data import IPD, Coding, Sample
from metamob_bayes.data.columns import Floats
from metamob_bayes.engine.forests.blending import Working, blend, ridge, score_and_information
from metamob_bayes.engine.validation.outcomes import Indices, total_by
from metamob_bayes.engine.validation.resampling import Population
from metamob_bayes.families import Family
from metamob_bayes.models.design import Design
from metamob_bayes.models.forests.grove import Ground, Grove
from metamob_bayes.models.likelihood_terms import likelihood_terms
from metamob_bayes.models.mixed import MixedModel
from metamob_bayes.models.mixed_model import fit_design, mixed_model, mixed_options
from metamob_bayes.models.nodes import is_unordered
from metamob_bayes.models.predictor import Cases
from metamob_bayes.models.terms import Column
from metamob_bayes.numerics.batches import concurrently

PROGNOSIS, BENEFIT, _LOCAL = "(prognostic score)", "(benefit score)", "(prognosis in the trial)"
_MOST_DRAWS = 5


class Linear(NamedTuple):
    """The moderators as the columns of a regression. A missing value counts as the average."""

    levels: tuple[int, ...]  # of each moderator, if they are unordered
    ranges: Floats  # [moderators, 2]: like a tree, it does not extrapolate
    means: Floats

    @staticmethod
    def of(codings: Sequence[Coding], values: Floats, weight: Floats) -> "Linear":
        levels = tuple(len(coding.levels) * is_unordered(coding) for coding in codings)
        linear = Linear(levels, np.stack([np.nanmin(values, 1), np.nanmax(values, 1)], 1), np.zeros(0))
        columns = linear._with_holes(values)
        return linear._replace(means=weight @ np.nan_to_num(columns) / (weight @ ~np.isnan(columns)))

    def columns(self, values: Floats) -> Floats:
        return np.nan_to_num(self._with_holes(values) - self.means)

    def _with_holes(self, values: Floats) -> Floats:
        return np.hstack(
            [
                (own[:, None] == np.arange(levels)) + 0 * own[:, None] if levels else own.clip(*span)[:, None]
                for own, levels, span in zip(values, self.levels, self.ranges, strict=True)
            ]
        )


@dataclass(frozen=True, eq=False)
class Stand:
    """The forest of one table."""

    model: MixedModel  # of the two scores
    groves: tuple[Grove, Grove]  # of the outcome and of the effect
    linear: Linear
    slopes: Floats  # [(prognosis, effect), the linear columns and then the trees' level]
    blend: Floats
    importance: Floats  # [(outcome, effect), moderators]
    splits: Floats  # the same: how many a tree has
    out_of_bag: dict[str, Floats]  # the scores, by row

    def scores(self, values: Floats) -> dict[str, Floats]:
        """For new people, from [moderators, people] values."""
        (level, first), (_, second) = (grove.predict(values) for grove in self.groves)
        prognosis, straight = self.slopes @ np.vstack([self.linear.columns(values).T, level])
        return {PROGNOSIS: prognosis, BENEFIT: self.blend @ [first, second, straight]}


def fit_stand(
    ipd: IPD,
    sample: Sample,
    names: Sequence[str],
    trees: int,
    tried: int,
    options: Mapping[str, Any],
    imputation: int,
) -> Stand:
    people, row, cell = one_row_each(sample, names)
    ground, zero = Ground.of(people, cell, names, options["workers"]), np.zeros(len(row))
    seed, min_size = (int(options["seed"]), imputation), options["min_size"]
    values = np.array([people.values[name] for name in names])
    linear = Linear.of([people.codings[name] for name in names], values, people.weight)

    working = _working(_mixed(ipd, people, options, {PROGNOSIS: zero}), cell)
    of_outcome, _ = concurrently(
        lambda: ground.grow(working, False, trees, tried, min_size / 2, (*seed, 0)),
        # A tree that cannot split, so that the program for the effect compiles meanwhile.
        lambda: ground.grow(working, True, 1, tried, math.inf, (*seed, 1)),
    )
    slopes, prognosis = ridge(working, linear.columns(values), zero + 1, of_outcome.out_of_bag()[0])
    local = of_outcome.average(lambda leaves, leaf: np.asarray(leaves.local)[leaf, ground.stratum, None])[
        :, 0
    ]
    left = Working.of(working.score - working.information * prognosis, working.information, cell)

    working = _working(
        _mixed(ipd, people, options, {PROGNOSIS: prognosis, _LOCAL: local * left.helps(local)}), cell
    )
    of_effect = ground.grow(working, True, trees, tried, min_size, (*seed, 1))
    refilled = ground.refill(of_outcome, working)
    contrast = ground.contrast(working)
    effect_slopes, straight = ridge(working, linear.columns(values), contrast, zero)
    effects = np.stack([refilled.out_of_bag()[1], of_effect.out_of_bag()[1], straight], axis=1)
    weights = blend(working, contrast, effects)

    scores = {PROGNOSIS: prognosis, BENEFIT: effects @ weights}
    return Stand(
        _mixed(ipd, people, options, scores),
        (refilled.grove(), of_effect.grove()),
        linear,
        np.array([slopes, effect_slopes]),
        weights,
        np.array([grown.mean("importance", len(names)) for grown in (of_outcome, of_effect)]),
        np.array([grown.mean("splits", len(names)) for grown in (of_outcome, of_effect)]),
        {name: total_by(row, score) / np.bincount(row) for name, score in scores.items()},
    )


def one_row_each(sample: Sample, names: Sequence[str]) -> tuple[Sample, Indices, Indices]:
    """The people in an order that neither rows nor labels decide, with each one's row and cell.

    Small weights that are not all whole, as in a halved resample, are one person's, who must not be split
    between the inside and the outside of a bag.
    """
    weight = sample.weight
    counts = weight if (weight == np.rint(weight)).all() else np.where(weight > _MOST_DRAWS, weight, 1.0)
    ordered = sorted(names, key=lambda name: sample.codings[name].kind != "numeric")
    outcome = (sample.outcome, sample.event, sample.last_share, sample.offset)
    contents = [*(part for part in outcome if part is not None), *(sample.values[name] for name in ordered)]
    population = Population.of(sample.trial.astype(np.intp), sample.treated.astype(np.intp), counts, contents)
    row = population.row
    values = {name: sample.values[name][row] for name in names}
    people = sample.take(row, weight=population.weight * (weight / counts)[row], values=values)
    return people, row, population.cell


def _mixed(ipd: IPD, people: Sample, options: Mapping[str, Any], scores: dict[str, Floats]) -> MixedModel:
    terms = {name: Column(Coding(name, "numeric")) for name in scores}
    sample = dataclasses.replace(
        people, values=scores, codings={name: term.coding for name, term in terms.items()}
    )
    design = Design(tuple(terms.values()), tuple(terms[name] for name in terms if name == BENEFIT))
    given = {name: options[name] for name in ("baseline", "effect", "prior", "link")}
    settings = mixed_options(given | {"within_trial": True})
    return fit_design(MixedModel, ipd, sample, design.within_trials(sample), mixed_model, settings)


def _working(model: MixedModel, cell: Indices) -> Working:
    sample, predictor = model._sample, model._predictor
    assert isinstance(predictor.family, Family)
    cases = Cases.of(sample, np.zeros(len(cell), np.intp))
    fitted = predictor.control(cases) + (sample.treated * predictor.effect(cases))[:, None]
    terms = likelihood_terms(sample)
    parts = score_and_information(predictor.family, terms.outcome, fitted[terms.person, terms.period])
    score, information = (total_by(terms.person, terms.weight * part, len(cell)) for part in parts)
    return Working.of(score, information, cell)
