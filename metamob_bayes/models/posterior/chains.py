"""Run the chains of NUTS, or the variational fit, and collect their draws."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import jax
import numpy as np

from metamob_bayes.data.columns import Floats
from metamob_bayes.engine.posterior.nuts import STRETCH, Chain, Course, Exact, Statistics, advance
from metamob_bayes.engine.posterior.target import Draw, System, noise_sizes, position_size
from metamob_bayes.engine.posterior.variational import STEPS, approximate, draw_from
from metamob_bayes.models.posterior.problem import Problem
from metamob_bayes.numerics.batches import run_replicates, stream
from metamob_bayes.numerics.compilation import run
from metamob_bayes.numerics.devices import find_device

CAUTIOUS = (0.9, 0.99, 0.999)
"""The target acceptance rates that are tried in turn, until no transition diverges."""
_WEIGHED_STRETCHES = 4


@dataclass(frozen=True)
class Settings:
    method: str
    chains: int
    draws: int
    warmup: int
    target_accept: float | None
    device_name: str | None
    seed: int
    key: tuple[int, ...] = ()  # tells apart the stages and imputations of one seed

    @property
    def device(self) -> jax.Device:
        return find_device(self.device_name)

    def part(self, *key: int) -> "Settings":
        return replace(self, key=self.key + key)


class Sampled(NamedTuple):
    """Draws come along one axis, chain after chain."""

    draws: Draw
    statistics: Statistics | None  # of NUTS
    target_accept: float | None
    log_ratios: Floats | None  # of the variational fit


def sample(problem: Problem, settings: Settings) -> Sampled:
    if settings.method == "variational":
        return _variational(problem, settings)
    for target_accept in CAUTIOUS if settings.target_accept is None else (settings.target_accept,):
        draws, statistics = _nuts(problem, settings, target_accept)
        if not statistics.diverging.any():
            break
    return Sampled(draws, statistics, target_accept, None)


def _stretches(draws: int) -> int:
    return -(-draws // STRETCH)


def _nuts(problem: Problem, settings: Settings, target_accept: float) -> tuple[Draw, Statistics]:
    form, target, _ = problem
    size, warming = position_size(form, target), _stretches(settings.warmup)
    # Transitions on a few variances cost next to nothing. After a first stage's draw changes, they forget the last.
    transitions = 3 if len(problem.systems.cross) > 1 or (target.likelihood is None and size <= 4) else 1
    kept: list[list[Any]] = [[] for _ in range(settings.chains)]

    def walk(number: int) -> Iterator[None]:
        random = stream(settings.seed, *settings.key, number)
        chain = cast("Any", Chain)(random.uniform(-1, 1, size), np.inf, np.zeros(size), 0.3, np.ones(size))
        for stretch in range(-warming, _stretches(settings.draws)):
            course = cast("Any", Course)(
                stretch < 0, target_accept, 1 if stretch < 0 else transitions, random.integers(2**62)
            )
            systems = _systems_of(problem, settings, number, max(stretch, 0))
            chain, *found = run(
                advance, form, target, systems, chain, course, _exact(problem, random), device=settings.device
            )
            kept[number] += [found] * (stretch >= 0)
            yield

    walks = [(threading.Lock(), walk(number)) for number in range(settings.chains)]

    def next_stretch(index: int) -> None:
        lock, steps = walks[index % settings.chains]
        with lock:
            next(steps)

    run_replicates(next_stretch, settings.chains * (warming + _stretches(settings.draws)), "NUTS")
    draws, statistics = _joined(kept, settings.draws)
    return draws, statistics


def _variational(problem: Problem, settings: Settings) -> Sampled:
    form, target, _ = problem
    size, stretches = position_size(form, target), _stretches(settings.draws)
    noise = stream(settings.seed, *settings.key).normal(size=(STEPS, size))
    fitted = run(
        approximate, form, target, _systems_of(problem, settings, 0, 0), noise, device=settings.device
    )

    def one_stretch(index: int) -> tuple[Draw, Any]:
        random = stream(settings.seed, *settings.key, index)
        systems = _systems_of(problem, settings, *divmod(index, stretches))
        arrays = (
            fitted,
            random.normal(size=(STRETCH, size)),
            _exact(problem, random),
            index < _WEIGHED_STRETCHES,
        )
        return run(draw_from, form, target, systems, *arrays, device=settings.device)

    draws, ratios = zip(*run_replicates(one_stretch, settings.chains * stretches, "Draws"), strict=True)
    by_chain = [list(draws[first : first + stretches]) for first in range(0, len(draws), stretches)]
    # Where the first stage changes with each draw, so does the ratio's constant.
    weighed = np.concatenate(ratios[:_WEIGHED_STRETCHES]) if len(problem.systems.cross) == 1 else None
    return Sampled(_joined(by_chain, settings.draws), None, None, weighed)


def _systems_of(problem: Problem, settings: Settings, chain: int, stretch: int) -> System:
    if len(problem.systems.cross) == 1:
        return problem.systems
    draws = chain * settings.draws + (stretch * STRETCH + np.arange(STRETCH)) % settings.draws
    return System._make(part[draws] for part in problem.systems)


def _exact(problem: Problem, random: np.random.Generator) -> Exact:
    form, target, _ = problem
    size = sum(noise_sizes(form, target)) if target.likelihood is None else 0
    return cast("Any", Exact)(
        random.normal(size=(STRETCH, size)), random.chisquare(max(float(target.df), 1.0), STRETCH)
    )


def _joined(by_chain: list[list[Any]], draws: int) -> Any:
    chains = [
        jax.tree.map(lambda *parts: np.concatenate(parts)[:draws], *stretches) for stretches in by_chain
    ]
    return jax.tree.map(lambda *parts: np.concatenate(parts), *chains)
