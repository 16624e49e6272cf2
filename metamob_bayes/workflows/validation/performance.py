"""Apparent performance, and external validation on new data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.data.columns import Floats
from metamob_bayes.display import plot_of
from metamob_bayes.engine.validation.combining import over_imputations, weighted_mean
from metamob_bayes.engine.validation.measures import calibration_groups, measure, names_of
from metamob_bayes.engine.validation.outcomes import Forecast
from metamob_bayes.errors import InputError
from metamob_bayes.models.arguments import require_number
from metamob_bayes.models.result import as_count
from metamob_bayes.numerics.batches import run_replicates
from metamob_bayes.workflows.fits import AnyFit, plain_model, plain_models
from metamob_bayes.workflows.validation.by_trial import ByTrial, summarise_trials
from metamob_bayes.workflows.validation.new_people import new_people, tables_of
from metamob_bayes.workflows.validation.people import People, Target
from metamob_bayes.workflows.validation.results import (
    Result,
    interval,
    people_notes,
    pool_measures,
    undefined_notes,
)


@dataclass(frozen=True, repr=False, eq=False)
class Performance(Result):
    """The result of `performance`."""

    external: bool
    n: float
    _performance: pd.DataFrame
    _trials: ByTrial
    _calibration: pd.DataFrame
    _benefit_calibration: pd.DataFrame

    @property
    def performance(self) -> pd.DataFrame:
        """A row per measure: estimate, se, lower, upper. The 95% intervals take the model as given."""
        return self._performance.copy()

    @property
    def by_trial(self) -> pd.DataFrame:
        """A row per trial: each measure, with its `_lower` and `_upper` limits."""
        return self._trials.performance.copy()

    @property
    def pooled(self) -> pd.DataFrame:
        """The random-effects summary of `by_trial`, as in `leave_one_trial_out`."""
        return self._trials.pooled.copy()

    @property
    def calibration(self) -> pd.DataFrame:
        """Predicted and observed outcomes, in groups of about equal size by the prediction."""
        return self._calibration.copy()

    @property
    def benefit_calibration(self) -> pd.DataFrame:
        """Predicted and observed effects, in groups by the predicted effect. Empty for an update model."""
        return self._benefit_calibration.copy()

    def plot(self, ax: Any = None, *, benefit: bool = False) -> Any:
        """Draw `calibration`, or `benefit_calibration`, on matplotlib axes, which are returned."""
        if benefit and self._benefit_calibration.empty:
            raise InputError("Benefit was not measured: see the notes. Leave benefit= out.")
        return plot_of(self, ax, benefit=benefit)


def performance(
    fit: AnyFit, new: object = None, *, time: float | None = None, groups: int = 5
) -> Performance:
    """How well a model's population-level predictions match outcomes and benefit.

    Args:
        fit: Any fitted model or tree.
        new: An IPD, imputations, or a DataFrame with the model's columns, for external validation. By default
            the fitted data, in which performance looks better than it is: see `bootstrap`.
        time: For survival, the end of the period by which events count. By default the model's `horizon`.
        groups: How many groups the calibration tables have.
    """
    target, notes = Target.of(fit, time), list[str]()
    require_number("groups", groups, 1, 100, whole=True)
    if new is None:

        def predicted(index: int) -> tuple[People, Forecast]:
            model = plain_model(fit, index)
            people = People.fitted(model, target)
            return people, people.forecast(model)

        return _assess(fit, predicted, plain_models(fit), int(groups), notes)

    count, table = tables_of(fit, new, target)

    def external(index: int) -> tuple[People, Forecast]:
        people, lost = new_people(fit, *table(index), target)
        notes.extend(lost * (index == 0))
        return people, people.forecast(fit, lenient=False)

    return replace(_assess(fit, external, count, int(groups), notes), external=True)


def measure_trials(people: People, forecast: Forecast, trials: range | list[int]) -> Floats:
    """[trials, measures, 3]: NaN for a trial with nobody."""
    outcomes, weight, causal = people.outcomes, people.weight, people.target.causal
    found = np.full((len(trials), len(names_of(outcomes.kind, causal)), 3), np.nan)
    for position, trial in enumerate(trials):
        if (rows := np.flatnonzero(outcomes.trial == trial)).size:
            alone = outcomes.at(rows)._replace(trials=1, trial=np.zeros(len(rows), np.intp))
            found[position] = measure(alone, forecast.at(rows), weight[rows], causal)
    return found


def _assess(
    fit: AnyFit,
    predicted: Callable[[int], tuple[People, Forecast]],
    count: int,
    groups: int,
    notes: list[str],
) -> Performance:
    def assess_one(index: int) -> tuple[People | None, Floats, Floats, Floats]:
        people, forecast = predicted(index)
        given = people.outcomes, forecast, people.weight
        return (
            None if index else people,
            measure(*given, people.target.causal),
            measure_trials(people, forecast, range(people.outcomes.trials)),
            np.array([calibration_groups(*given, groups, benefit) for benefit in (False, True)]),
        )

    (people, *_), *parts = zip(*run_replicates(assess_one, count, "Performance"), strict=True)
    overall, by_trial, grouped = map(np.array, parts)
    target = people.target
    names, (value, se, df) = names_of(target.kind, target.causal), pool_measures(overall)
    lower, upper = np.array([interval(*entry) for entry in zip(names, value, se, df, strict=True)]).T
    trials = summarise_trials(people, *over_imputations(by_trial)[:2])
    return Performance(
        fit,
        target,
        (*notes, *people_notes(people), *undefined_notes(names, value)),
        False,
        as_count(people.weight.sum()).item(),
        pd.DataFrame({"estimate": value, "se": se, "lower": lower, "upper": upper}, list(names)),
        trials,
        _grouped_table(grouped[:, 0]),
        _grouped_table(grouped[:, 1]).iloc[: groups * target.causal],
    )


def _grouped_table(found: Floats) -> pd.DataFrame:
    """From [imputations, groups, 4]. Tied predictions stay together, so some groups may be absent."""
    people, (observed, se, df) = np.nan_to_num(found[..., 0]), over_imputations(found[..., 2:])
    lower, upper = interval("", observed, se, df)
    columns = {"n": as_count(people.mean(0)), "predicted": weighted_mean(found[..., 1], np.sign(people))}
    table = pd.DataFrame(columns | {"observed": observed, "lower": lower, "upper": upper})
    return table.iloc[np.flatnonzero(people.any(0))].reset_index(drop=True).rename_axis("group")
