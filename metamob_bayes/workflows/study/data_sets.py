"""Some data sets of one setting, as stacked arrays."""

import functools
from collections.abc import Sequence

import numpy as np

from metamob_bayes.data import IPD
from metamob_bayes.data.columns import Mask
from metamob_bayes.models.predictor import Indices
from metamob_bayes.workflows.simulation import Drawn, NewPeople, Scenario
from metamob_bayes.workflows.study.plan import Arguments

TEST_PEOPLE = 1000


class DataSets:
    def __init__(self, setting: Arguments, seeds: Sequence[int]) -> None:
        self.scenario, self.seeds = Scenario(**setting), seeds
        self.drawn = Drawn._make(map(np.array, zip(*map(self.scenario.draw, seeds), strict=True)))
        new = (self.scenario.new_people(seed, TEST_PEOPLE) for seed in seeds)
        self.new_people = NewPeople._make(map(np.array, zip(*new, strict=True)))

    def positions(self, names: Sequence[str]) -> Indices:
        """Of some covariates, among all."""
        return np.array(list(map(self.scenario.names.index, names)))

    def ipd(self, index: int) -> IPD:
        frame = self.scenario.as_frame(Drawn._make(field[index] for field in self.drawn))
        return IPD(frame, trial="trial", treatment="treat", outcome="y", family="gaussian")

    @functools.cached_property
    def has_both_arms(self) -> Mask:
        """In every trial."""
        present = np.zeros((len(self.seeds), self.scenario.trial_count, 2), bool)
        present[np.arange(len(self.seeds))[:, None], self.drawn.trial, self.drawn.treat] = True
        return np.asarray(present.all((1, 2)))

    @functools.cached_property
    def example(self) -> IPD:
        return self.ipd(int(self.has_both_arms.argmax()))
