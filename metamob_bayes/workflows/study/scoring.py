"""Simulate data sets, grow each method's tree, and score it against the truth."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from metamob_bayes.data import IPD
from metamob_bayes.data.columns import Floats
from metamob_bayes.errors import FitError, MetamobError
from metamob_bayes.models.metamob import metamob
from metamob_bayes.models.tree import Tree
from metamob_bayes.workflows.accuracy import matches
from metamob_bayes.workflows.simulation import Scenario
from metamob_bayes.workflows.study.plan import Arguments

TEST_PEOPLE = 1000


class Scores(NamedTuple):
    """Of one tree. NaN where one does not apply, and in all but the last two for a fit that failed."""

    split: float = np.nan
    effect_split: float = np.nan
    detected: float = np.nan
    subgroups: float = np.nan
    accurate: float = np.nan
    correlation: float = np.nan
    effect_error: float = np.nan
    coverage: float = np.nan
    tau1_bias: float = np.nan
    tau1_zero: float = np.nan
    rounds: float = np.nan
    failed: float = 1.0
    seconds: float = np.nan


class DataSet:
    def __init__(self, setting: Arguments, seed: int) -> None:
        self.scenario = Scenario(**setting)
        self.frame, self.test = self.scenario.draw(seed), self.scenario.new_people(seed, TEST_PEOPLE)
        self.ipd = IPD(self.frame, trial="trial", treatment="treat", outcome="y")

    def grow(self, options: Arguments) -> Tree:
        arguments: dict[str, Any] = {"moderators": self.scenario.names} | options
        return metamob(self.ipd, **arguments)

    def score(self, options: Arguments) -> tuple[Scores, str | None]:
        """With the reason, if the fit failed."""
        start = time.perf_counter()
        try:
            tree = self.grow(options)
            if not tree.converged:
                raise FitError("The fit did not converge.")
            splits, subgroups = tree.splits, tree.subgroups
        except MetamobError as error:
            return Scores(seconds=time.perf_counter() - start), str(error)
        seconds, truth = time.perf_counter() - start, self.scenario
        differing = set(splits["variable"].to_numpy()[splits["kind"].to_numpy() == "effect"])
        leaf = tree.apply(self.frame)
        target = np.bincount(leaf, self.frame["true_effect"]) / np.bincount(leaf)
        effect, lower, upper = (subgroups[name].to_numpy() for name in ("effect", "lower", "upper"))
        estimated, true = effect[tree.apply(self.test)], self.test["true_effect"].to_numpy()
        return Scores(
            split=len(splits) > 0,
            effect_split=bool(differing),
            detected=bool(differing & truth.moderators) if truth.moderators else np.nan,
            subgroups=len(subgroups),
            accurate=matches(splits, truth.splits),
            correlation=np.corrcoef(estimated, true)[0, 1] if np.ptp(estimated) and np.ptp(true) else np.nan,
            effect_error=np.sqrt(np.mean((estimated - true) ** 2)),
            coverage=float(np.mean((lower <= target) & (target <= upper))),
            tau1_bias=np.nan if tree.tau1 is None else tree.tau1 - truth.tau1,
            tau1_zero=np.nan if tree.tau1 is None else tree.tau1 == 0,
            rounds=tree.rounds,
            failed=0.0,
            seconds=seconds,
        ), None


class Scored(NamedTuple):
    """One method's trees on some data sets of one setting."""

    seeds: Sequence[int]
    scores: Floats  # [seeds, Scores]
    reasons: Sequence[str | None]


def score_block(
    setting: Arguments, methods: Mapping[str, Arguments], seeds: Mapping[str, Sequence[int]]
) -> dict[str, Scored]:
    """`seeds` are those that each method lacks. The methods share their data sets."""
    found: dict[str, list[tuple[Scores, str | None]]] = {name: [] for name in seeds}
    for seed in sorted(set().union(*seeds.values())):
        data = DataSet(setting, seed)
        for name in (name for name, own in seeds.items() if seed in own):
            found[name].append(data.score(methods[name]))
    return {
        name: Scored(seeds[name], np.array([scores for scores, _ in own], float), [why for _, why in own])
        for name, own in found.items()
    }
