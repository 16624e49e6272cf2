"""Harrell's bootstrap of any measure, inside each imputation."""

import functools
import math
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from metamob_bayes.data.columns import Floats
from metamob_bayes.engine.validation.combining import weighted_mean
from metamob_bayes.engine.validation.outcomes import Forecast, Outcomes, quotient, total_by
from metamob_bayes.engine.validation.resampling import Population
from metamob_bayes.errors import InputError
from metamob_bayes.models.arguments import require_batch, require_choice, require_number
from metamob_bayes.models.selection import SELECTING
from metamob_bayes.numerics.batches import SHORT_TASKS, Failure, attempt, attempt_blocks, cores, stream
from metamob_bayes.numerics.gathering import on_device
from metamob_bayes.workflows.fits import AnyFit, plain_model, plain_models
from metamob_bayes.workflows.validation.lean import Shortcut
from metamob_bayes.workflows.validation.people import People, Target
from metamob_bayes.workflows.validation.refitting import on_cpu, refit_on

MAX_REPLICATES = 100_000
"""Over all imputations."""
GPU_FITS = 10_000
"""This many fits of a mixed model go to a GPU, if there is one. Trees need larger batches than threads can make."""
SHARES = {"counted": 1.0, "discounted": 2 / 3, "halved": 0.5, "avoided": 1.0}
"""What a draw counts for. A half holds a test's level, but in small data it loses real splits, and their
optimism with them. Two thirds is about the share of different people in a resample."""
FOLDS = 10
"""Where duplicates are avoided, each replicate leaves out one of this many folds."""
Measuring = Callable[[Outcomes, Forecast, Floats], Floats]
"""From outcomes, their forecast and weights to [..., (value, SE, say)], for each of a stack of weights."""
_BLOCK_ROWS, _GPU_BLOCK_ROWS = 2**15, 2**18
"""Resamples are scored in blocks of about this many rows, which spreads Python's cost and stays in the cache."""
_LARGEST_BLOCK = 128


def changes_for(fit: AnyFit, share: float) -> dict[str, Any]:
    """The options that keep the analysis the same when a draw counts as `share` of a person."""
    changes = on_cpu(fit)
    if share < 1 and "min_size" in fit.options:
        changes["min_size"] = max(fit.options["min_size"] * share, 2)
        if hasattr(fit, "_specification"):
            changes["quadrature"] = fit._specification.structure.nodes
    return changes


def _is_lean(fit: AnyFit, people: People, duplicates: str) -> bool:
    # Without a fold, BIC's price follows how many people are left.
    reprices = duplicates == "avoided" and fit.options.get("method") in SELECTING
    return Shortcut.exists(fit, people) and not reprices


class Resampled:
    """A plain model, ready to be fitted to resamples of its people.

    A resample repeats the chance patterns of the data and adds its own, so a test statistic in it is twice
    its usual size, and a tree overgrows. So `duplicates` can count a draw as less than a person.
    """

    def __init__(self, fit: AnyFit, target: Target, duplicates: str) -> None:
        self.fit, self.people = fit, People.fitted(fit, target)
        self.population = self.people.population(fit._sample.codings)
        self.share = SHARES[duplicates]
        self.changes = changes_for(fit, self.share)
        is_lean = _is_lean(fit, self.people, duplicates)
        self.shortcut = Shortcut(fit, self.people, self.share, self.changes) if is_lean else None

    def apparent(self, completed: AnyFit, people: People) -> Forecast:
        """The fit's own forecast for the `people` of a plain model, which may be of another imputation."""
        return (
            self.shortcut.apparent(completed._sample.values) if self.shortcut else people.forecast(self.fit)
        )

    def forecasts(self, weights: Floats) -> tuple[Forecast, dict[int, Failure]]:
        """For all the people, from the whole analysis repeated on each resample. One that fails has zeros."""
        found, done = np.zeros((3, *weights.shape)), np.zeros(len(weights), bool)
        if self.shortcut is not None:
            found[:], done = self.shortcut.forecasts(weights * self.share)
        failures = {}
        for index in np.flatnonzero(~done).tolist():
            if isinstance(forecast := attempt(self._refit, weights[index]), Failure):
                found[:, index], failures[index] = 0.0, forecast
            else:
                found[:, index] = forecast
        return Forecast(*found), failures

    def _refit(self, weight: Floats) -> Forecast:
        by_row = total_by(self.people.rows, weight * self.share, len(self.people.table.weight))
        return self.people.forecast(refit_on(self.fit, by_row, **self.changes))


class _Recent:
    """A function that keeps its latest results, and travels to a cluster without them."""

    def __init__(self, function: Callable[[int], Any], size: int) -> None:
        self.arguments, self._cached = (function, size), functools.lru_cache(size)(function)
        self._lock = threading.Lock()

    def get(self, index: int) -> Any:
        # The cache alone would let every thread that asks at once work the result out.
        with self._lock:
            return self._cached(index)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Recent, self.arguments


class Optimism(NamedTuple):
    """Arrays in the shape of the measures."""

    apparent: Floats  # [imputations, ..., (value, SE, say)]
    optimism: Floats
    from_imputation: Floats  # that part of it
    optimism_se: Floats  # from the finite number of replicates
    instability: Floats  # the variance, over the replicates' models, of their value in the original data
    defined: Floats  # the share of replicates in which the measure had a value
    failures: dict[str, int]


def way_of_counting(fit: AnyFit, duplicates: str | None, for_trees: str) -> str:
    if duplicates is None:
        return for_trees if "min_size" in fit.options else "counted"
    require_choice("duplicates", duplicates, SHARES)
    return duplicates


def counted(reasons: Iterable[str]) -> dict[str, int]:
    return dict(Counter(reasons).most_common())


def estimate_optimism(
    fit: AnyFit,
    target: Target,
    measuring: Measuring,
    replicates: int,
    seed: int,
    duplicates: str,
    workers: int | None,
    device: str | None,
) -> Optimism:
    models = plain_models(fit)
    require_number("replicates", replicates, 1, MAX_REPLICATES // models, whole=True)
    require_batch(seed, workers)
    replicates, seed, workers = int(replicates), int(seed), int(workers or cores())

    # The original data differ from a sample by just the fold, so the gap is that share of the optimism.
    folds = min(max(replicates, 2), FOLDS) if duplicates == "avoided" else 1

    def prepare(imputation: int) -> tuple[Resampled, tuple[Floats, Floats]]:
        """With its measures in its own imputation, and in the next."""
        model = Resampled(completed.get(imputation), target, duplicates)

        def measured_in(other: AnyFit, people: People) -> Floats:
            return measuring(people.outcomes, model.apparent(other, people), people.weight)

        apparent = elsewhere = measured_in(model.fit, model.people)
        if models > 1:
            other = completed.get((imputation + 1) % models)
            elsewhere = measured_in(other, People.fitted(other, target))
        return model, (apparent, elsewhere)

    def draw(population: Population, imputation: int, number: int) -> Floats:
        random = stream(seed, imputation, number // folds)
        return population.fold(random, folds, number % folds)[0] if folds > 1 else population.resample(random)

    def replicate(block: range) -> list[tuple[Floats, tuple[Floats, Floats]] | Failure]:
        imputation = block.start // replicates
        model, apparent = prepared.get(imputation)
        weights = np.array([draw(model.population, imputation, index % replicates) for index in block])
        (forecast, failures), people = model.forecasts(weights), model.people
        both = np.stack([weights, np.broadcast_to(people.weight, weights.shape)])
        inside, outside = measuring(people.outcomes, forecast, both)
        say = np.minimum(inside[..., 2], outside[..., 2])
        found = np.stack([folds * (inside[..., 0] - outside[..., 0]), outside[..., 0], say], axis=1)
        return [failures.get(index, (measures, apparent)) for index, measures in enumerate(found)]

    completed = _Recent(functools.partial(plain_model, fit), 2)
    first = completed.get(0)
    batched = _is_lean(first, People.fitted(first, target), duplicates) and not fit.options.get(
        "refit_selected"
    )
    if device == "gpu" and not batched:
        raise InputError(
            "This model's resamples are fitted one by one, as with within_trial, splines or refit_selected, so "
            "device='gpu' cannot take them. Leave it out to use every core, or pass client= for a cluster."
        )
    large = batched and models * replicates >= GPU_FITS and "min_size" not in fit.options
    with on_device(device, large_batch=large) as together:
        # Replicates start in order, so only the imputations under way are held.
        prepared = _Recent(prepare, (together or workers) + 1)
        rows = (_GPU_BLOCK_ROWS if together else _BLOCK_ROWS) if prepared.get(0)[0].shortcut else 0
        most = min(rows // len(fit._sample.trial), _LARGEST_BLOCK, math.ceil(models * replicates / workers))
        blocks = _blocks(models, replicates, max(most, 1))
        results, failures = attempt_blocks(
            replicate, blocks, "Bootstrap", workers=workers, portable=max(SHORT_TASKS // len(blocks[0]), 1)
        )
    gap, tested, say = np.stack([measures for measures, _ in results.values()], axis=1)
    optimism, imputation = weighted_mean(gap, say), np.array(list(results)) // replicates
    spread = np.sum(
        [
            _spread(tested[imputation == number], say[imputation == number])
            for number in np.unique(imputation)
        ],
        axis=0,
    )
    seen = {index // replicates: apparent for index, (_, apparent) in results.items()}
    own, other = np.stack([seen.get(number) or prepared.get(number)[1] for number in range(models)], axis=1)
    # A model also fits the chance in its own imputed values, which resamples of them cannot show.
    imputed = np.nan_to_num(weighted_mean(own[..., 0] - other[..., 0], np.minimum(own, other)[..., 2]))
    return Optimism(
        own,
        optimism + imputed,
        imputed,
        np.sqrt(quotient(*_spread(gap, say)) * quotient((say**2).sum(0), say.sum(0) ** 2)),
        quotient(*spread),
        (say > 0).mean(0),
        counted(failures.values()),
    )


def _blocks(imputations: int, replicates: int, most: int) -> list[range]:
    """Of about equal size, each inside one imputation."""
    size = math.ceil(replicates / math.ceil(replicates / most))
    each = (range(number * replicates, (number + 1) * replicates) for number in range(imputations))
    return [own[start : start + size] for own in each for start in range(0, replicates, size)]


def _spread(values: Floats, say: Floats) -> Floats:
    """Over the replicates: the weighted squares about the mean, and what to divide them by for a variance."""
    squares = np.where(say > 0, say * (values - weighted_mean(values, say)) ** 2, 0.0).sum(0)
    return np.array([squares, say.sum(0) - quotient((say**2).sum(0), say.sum(0))])
