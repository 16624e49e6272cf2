"""Simulated trials with known subgroups, after the simulation study of the metaMOB paper."""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from metamob_bayes.data.columns import Floats
from metamob_bayes.errors import InputError
from metamob_bayes.models.arguments import require_choice, require_number


class TrueSplit(NamedTuple):
    variable: str
    cut: float
    depth: int


# Depth first and left first, as in a fitted tree's `splits`.
TRUE_SPLITS = (TrueSplit("x2", 30.0, 0), TrueSplit("x1", 17.0, 1), TrueSplit("x5", 63.0, 1))

_SPLITS = {"null": (), "a": TRUE_SPLITS, "b": TRUE_SPLITS, "one-split": TRUE_SPLITS[:1]}
_SUBGROUPS = len(TRUE_SPLITS) + 1
_FIXED_MEANS = {"x1": 10.0, "x2": 30.0, "x4": -40.0, "x5": 70.0}
_LARGEST_RANDOM_MEAN = 70
_COVARIATE_SD = 10.0
_COVARIATE_CORRELATION = 0.3
# Enrolling on a covariate blurred by this much gives the paper's correlation of about 0.42.
_ENROLMENT_NOISE_SD = 20.0


def simulate(
    scenario: Literal["null", "a", "b", "one-split"] = "a",
    *,
    n: int = 1000,
    trials: int = 5,
    sizes: Sequence[int] | None = None,
    tau0: float = 5.0,
    tau1: float = 2.5,
    tau_gamma: float = 5.0,
    sigma: float = 5.0,
    covariates: int = 15,
    correlated_effect: Literal["baseline", "effect"] | None = None,
    correlated_with: str = "x1",
    intercepts: Sequence[float] = (17.5, 30.0, 17.5, 42.5),
    effects: Sequence[float] = (-5.0, 0.0, 5.0, 0.0),
    interaction: float = 5.0,
    seed: int = 0,
) -> pd.DataFrame:
    """Simulate randomized trials with a continuous outcome.

    Args:
        scenario: "null" has no subgroups. "a" has four, from splits at x2 = 30, then x1 = 17 on the left
            and x5 = 63 on the right. "b" also lets each subgroup's intercept vary between trials.
            "one-split" has two, which differ only in their effect: x2 <= 30, and the rest.
        n: People in all, shared as equally as possible among the trials.
        trials: Number of trials.
        sizes: Each trial's number of people, in place of `n` and `trials`.
        tau0: SD of the trials' baselines.
        tau1: SD of the trials' treatment effects.
        tau_gamma: SD between trials of each subgroup's intercept, in scenario "b".
        sigma: Residual SD.
        covariates: Number of covariates, named x1, x2 and so on.
        correlated_effect: The random effect that correlates with `correlated_with`, at about 0.42.
        correlated_with: The name of a covariate.
        intercepts: The subgroups' control means, left to right. For scenarios "a" and "b".
        effects: The subgroups' treatment effects, left to right. For scenarios "a" and "b".
        interaction: In scenario "one-split", the effect above the cut. Below it there is none.
        seed: The same seed and arguments give the same frame.

    Returns:
        A row per person, with columns trial, treat, y, the covariates, true_subgroup (0 to 3, left to
        right) and true_effect (the subgroup's effect, without the trial's deviation from it).
    """
    arguments = {name: value for name, value in locals().items() if name != "seed"}
    require_number("seed", seed, 0, whole=True)
    checked = Scenario(**arguments)
    return checked.as_frame(checked.draw(int(seed)))


class Drawn(NamedTuple):
    """By person."""

    trial: NDArray[np.int64]
    treat: NDArray[np.int64]
    outcome: Floats
    covariates: Floats  # [covariates, people]
    subgroup: NDArray[np.int64]
    effect: Floats


class NewPeople(NamedTuple):
    covariates: Floats  # [covariates, people]
    effect: Floats


@dataclass(frozen=True)
class Scenario:
    """The arguments of `simulate`, checked, and the truth that follows from them."""

    scenario: str
    n: int
    trials: int
    sizes: Sequence[int] | None
    tau0: float
    tau1: float
    tau_gamma: float
    sigma: float
    covariates: int
    correlated_effect: str | None
    correlated_with: str
    intercepts: Sequence[float]
    effects: Sequence[float]
    interaction: float

    def __post_init__(self) -> None:
        require_choice("scenario", self.scenario, _SPLITS)
        if self.correlated_effect is not None:
            require_choice("correlated_effect", self.correlated_effect, ("baseline", "effect"))
        self._settle_count("trials", 1)
        if self.sizes is None:
            self._settle_count("n", 2 * self.trials, "two people a trial")
        elif not pd.api.types.is_list_like(self.sizes) or not len(self.sizes):
            raise InputError(f"sizes must list each trial's people, such as [120, 300], not {self.sizes!r}.")
        else:
            for position, size in enumerate(self.sizes):
                require_number(f"sizes[{position}]", size, 2, whole=True)
            vars(self)["sizes"] = tuple(map(int, self.sizes))
        last = max((int(split.variable[1:]) for split in self.splits), default=1)
        reason = f"the true tree splits on x{last}" * bool(self.splits)
        self._settle_count("covariates", last, reason)
        for name in ("tau0", "tau1", "tau_gamma", "sigma"):
            if not _is_finite(sd := getattr(self, name)) or sd < 0:
                raise InputError(f"{name} is a standard deviation: it must be 0 or more, not {sd!r}.")
        if self.correlated_with not in self.names:
            raise InputError(
                f"correlated_with must be one of x1 to {self.names[-1]}, not {self.correlated_with!r}."
            )
        if not _is_finite(self.interaction):
            raise InputError(f"interaction must be a number, not {self.interaction!r}.")
        _require_per_subgroup("intercepts", self.intercepts)
        _require_per_subgroup("effects", self.effects)

    def _settle_count(self, name: str, least: int, reason: str = "") -> None:
        require_number(name, getattr(self, name), least, whole=True, reason=reason)
        vars(self)[name] = int(getattr(self, name))

    @property
    def people(self) -> int:
        return self.n if self.sizes is None else int(sum(self.sizes))

    @property
    def trial_count(self) -> int:
        return self.trials if self.sizes is None else len(self.sizes)

    @functools.cached_property
    def names(self) -> list[str]:
        return [f"x{number}" for number in range(1, self.covariates + 1)]

    @property
    def splits(self) -> tuple[TrueSplit, ...]:
        return _SPLITS[self.scenario] if self.scenario != "one-split" or self.interaction else ()

    @property
    def idle_arguments(self) -> dict[str, str]:
        """Those that play no part in the data, each with the reason."""
        users = {
            "interaction": ["one-split"],
            "tau_gamma": ["b"],
            "intercepts": ["a", "b"],
            "effects": ["a", "b"],
        }
        idle = {
            name: f"unless the scenario is {' or '.join(map(repr, scenarios))}"
            for name, scenarios in users.items()
            if self.scenario not in scenarios
        }
        if self.correlated_effect is None:
            idle["correlated_with"] = "without 'correlated_effect'"
        overruled = {"n": self.n != self.people, "trials": self.trials != self.trial_count}
        return idle | {name: "beside 'sizes'" for name, is_overruled in overruled.items() if is_overruled}

    @property
    def moderators(self) -> set[str]:
        """The covariates on which the true effect depends."""
        if self.splits != TRUE_SPLITS:
            return {split.variable for split in self.splits}
        first, second, third, fourth = self.effects
        matters = len(set(self.effects)) > 1, first != second, third != fourth
        return {split.variable for split, does in zip(TRUE_SPLITS, matters, strict=True) if does}

    def draw(self, seed: int) -> Drawn:
        sizes, n, trials = self.sizes, self.people, self.trial_count
        # Every scenario makes the same draws in the same order, so that settings can be compared on one seed.
        rng = np.random.default_rng(seed)
        columns = _draw_covariates(rng, _draw_means(rng, self.names), n)
        treat = rng.integers(0, 2, n)
        noise = rng.normal(0.0, self.sigma, n)
        trial_baselines = rng.normal(0.0, self.tau0, trials)
        trial_effects = rng.normal(0.0, self.tau1, trials)
        intercept_deviations = rng.normal(0.0, self.tau_gamma, (_SUBGROUPS, trials))

        rank = np.arange(n)
        if self.correlated_effect is not None:
            blurred = columns[self.names.index(self.correlated_with)] + rng.normal(
                0.0, _ENROLMENT_NOISE_SD, n
            )
            rank[np.argsort(blurred)] = np.arange(n)
            (trial_baselines if self.correlated_effect == "baseline" else trial_effects).sort()
        trial = rank * trials // n if sizes is None else np.searchsorted(np.cumsum(sizes), rank, "right")

        subgroup, intercept, effect = self._truth(columns, n)
        if self.scenario == "b":
            intercept += intercept_deviations[subgroup, trial]
        outcome = intercept + trial_baselines[trial] + (effect + trial_effects[trial]) * treat + noise
        return Drawn(trial, treat, outcome, columns, subgroup, effect)

    def as_frame(self, drawn: Drawn) -> pd.DataFrame:
        roles = {
            "trial": _trial_labels(self.trial_count)[drawn.trial],
            "treat": drawn.treat,
            "y": drawn.outcome,
        }
        truth = {"true_subgroup": drawn.subgroup, "true_effect": drawn.effect}
        return pd.DataFrame(roles | dict(zip(self.names, drawn.covariates, strict=True)) | truth)

    def new_people(self, seed: int, n: int) -> NewPeople:
        """Others from the population of `draw(seed)`."""
        means = _draw_means(np.random.default_rng(seed), self.names)
        columns = _draw_covariates(np.random.default_rng([seed, 1]), means, n)
        return NewPeople(columns, self._truth(columns, n)[2])

    def _truth(self, columns: Floats, n: int) -> tuple[NDArray[np.int64], Floats, Floats]:
        """Each person's subgroup, intercept and effect."""
        above = [columns[self.names.index(split.variable)] > split.cut for split in self.splits]
        if self.splits == TRUE_SPLITS:
            subgroup = np.where(above[0], 2 + above[2], above[1]).astype(np.int64)
            intercepts, effects = np.array([self.intercepts, self.effects], float)
            return subgroup, intercepts[subgroup], effects[subgroup]
        subgroup = sum(above, np.zeros(n, np.int64))
        return subgroup, np.zeros(n), np.where(subgroup, float(self.interaction), 0.0)


def _draw_means(rng: np.random.Generator, names: list[str]) -> Floats:
    drawn = rng.integers(-_LARGEST_RANDOM_MEAN, _LARGEST_RANDOM_MEAN, len(names), endpoint=True)
    return np.array(list(map(_FIXED_MEANS.get, names, drawn.tolist())), float)


def _draw_covariates(rng: np.random.Generator, means: Floats, n: int) -> Floats:
    """Equally correlated normal covariates: one shared factor, plus a part of each one's own."""
    shared = rng.normal(0.0, _COVARIATE_SD * math.sqrt(_COVARIATE_CORRELATION), n)
    columns = rng.standard_normal((len(means), n))
    columns *= _COVARIATE_SD * math.sqrt(1 - _COVARIATE_CORRELATION)
    columns += means[:, None]
    columns += shared
    return columns


def _trial_labels(trials: int) -> NDArray[np.object_]:
    """Padded with zeros, so that the labels sort in the trials' order."""
    width = max(2, len(str(trials)))
    return np.array([f"T{number:0{width}d}" for number in range(1, trials + 1)], dtype=object)


def _is_finite(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _require_per_subgroup(name: str, values: object) -> None:
    numbers = list(values) if isinstance(values, Iterable) else []
    if len(numbers) != _SUBGROUPS or not all(map(_is_finite, numbers)):
        raise InputError(f"{name} must be {_SUBGROUPS} numbers, one for each subgroup, not {values!r}.")
