"""Cross-fitting: each person is judged by a rule that was learnt without them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from metamob_bayes.data.columns import Floats
from metamob_bayes.engine.validation.combining import weighted_mean
from metamob_bayes.engine.validation.outcomes import Forecast, Indices, Outcomes, total_by
from metamob_bayes.models.eligibility import randomized, scorable
from metamob_bayes.numerics.batches import attempt_replicates, stream
from metamob_bayes.workflows.fits import AnyFit
from metamob_bayes.workflows.validation.people import People, Target, observed_people
from metamob_bayes.workflows.validation.refitting import refit_on
from metamob_bayes.workflows.validation.replicates import counted

FOLD_IMPUTATIONS = 5
"""Imputed values carry the held-out outcomes, so each fold's training rows are imputed afresh, this often."""
_FOLD_STREAM = 2**31


def cross_fit(
    fit: AnyFit,
    target: Target,
    measuring: Callable[[Outcomes, Forecast, Floats, Indices], Floats],
    folds: int,
    repeats: int,
    seed: int,
    workers: int | None,
) -> tuple[Floats, Floats, dict[str, int]]:
    """The measures and their SEs, averaged over the repeats, and the failed fits by reason."""
    people = observed_people(fit, target)
    table, observed = people.table, scorable(people.table)
    dealt = people if fit.imputations is None else replace(people, rows=np.flatnonzero(randomized(table)))
    population = dealt.population(fit._sample.codings)

    def hold_out(index: int) -> tuple[Indices, Floats, Forecast]:
        repeat, fold = divmod(index, folds)
        training, held = (
            total_by(dealt.rows, part, len(observed))
            for part in population.fold(stream(seed, _FOLD_STREAM, repeat), folds, fold)
        )
        rows = np.flatnonzero(held * observed)
        if not rows.size:
            return rows, held[rows], Forecast(*np.zeros((3, 0)))
        model = refit_on(fit, training, imputations=FOLD_IMPUTATIONS)
        return rows, held[rows], replace(people, rows=rows).forecast(model)

    results, failures = attempt_replicates(
        hold_out, folds * repeats, "Cross-fitting", workers=workers, portable=1
    )
    by_repeat = []
    for repeat in sorted({index // folds for index in results}):
        rows, weights, forecasts = zip(
            *(part for index, part in results.items() if index // folds == repeat), strict=True
        )
        scored: People = replace(people, rows=np.concatenate(rows))
        fold = np.repeat(np.arange(len(rows)), list(map(len, rows)))
        forecast = Forecast(*np.concatenate(forecasts, axis=1))
        by_repeat.append(measuring(scored.outcomes, forecast, np.concatenate(weights), fold))
    value, se, say = np.moveaxis(np.array(by_repeat), -1, 0)
    return weighted_mean(value, say), np.sqrt(weighted_mean(se**2, say)), counted(failures.values())
