"""Internal-external cross-validation: each trial in turn is predicted by a model of the others."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.data.columns import Floats, listing
from metamob_bayes.display import plot_of
from metamob_bayes.engine.validation.measures import names_of
from metamob_bayes.engine.validation.outcomes import Forecast
from metamob_bayes.errors import InputError
from metamob_bayes.models.arguments import require_batch, require_choice
from metamob_bayes.numerics.batches import attempt_replicates
from metamob_bayes.numerics.cluster import on_cluster
from metamob_bayes.workflows.fits import AnyFit
from metamob_bayes.workflows.validation.by_trial import ByTrial, summarise_trials
from metamob_bayes.workflows.validation.people import People, Target, observed_people
from metamob_bayes.workflows.validation.performance import measure_trials
from metamob_bayes.workflows.validation.refitting import refit_on
from metamob_bayes.workflows.validation.results import Result, people_notes

MOST_FAILED_TRIALS = 0.5


@dataclass(frozen=True, repr=False, eq=False)
class LeaveOneTrialOut(Result):
    """The result of `leave_one_trial_out`."""

    failures: Mapping[str, str]
    """The trials without which the model could not be fitted, each with the reason."""
    _trials: ByTrial
    _predictions: pd.DataFrame

    @property
    def performance(self) -> pd.DataFrame:
        """A row per trial: its size, and each measure with its `_lower` and `_upper` 95% limits."""
        return self._trials.performance.copy()

    @property
    def pooled(self) -> pd.DataFrame:
        """A row per measure: its random-effects average, the range for a new trial, tau and I-squared."""
        return self._trials.pooled.copy()

    @property
    def predictions(self) -> pd.DataFrame:
        """For each scored row, under the data's index: the predictions of the model that never saw its trial."""
        return self._predictions.copy()

    def plot(self, ax: Any = None, measure: str = "r2") -> Any:
        """Draw a forest plot of one measure on matplotlib axes, which are returned."""
        require_choice("measure", measure, list(self._trials.pooled.index))
        return plot_of(self, ax, measure=measure)


def leave_one_trial_out(
    fit: AnyFit, *, time: float | None = None, workers: int | None = None, client: Any = None
) -> LeaveOneTrialOut:
    """The performance to expect in a new trial.

    The whole analysis, imputation included, is repeated without each trial, and scored on that trial's
    observed outcomes. Random terms are dropped where one trial is left to fit.

    Args:
        fit: Any fitted model or tree, of two or more trials.
        time: For survival, the end of the period by which events count. By default the model's `horizon`.
        workers: Threads. By default, one for each core.
        client: A Dask client, whose cluster then gets the data and does the work.
    """
    target = Target.of(fit, time)
    require_batch(0, workers)
    people = observed_people(fit, target)
    table, trial = people.table, people.outcomes.trial
    trials, levels = np.unique(trial).tolist(), table.trial.levels
    if len(trials) < 2:
        raise InputError(
            f"Column {people.roles.trial!r} has one trial with outcomes, so none can be left out. Use bootstrap."
        )
    training = table.weight * fit._sample.kept if fit.imputations is None else table.weight

    def hold_out(position: int) -> tuple[Forecast, Floats, dict[str, Any], list[str]]:
        model = refit_on(fit, training * (table.trial.codes != trials[position]))
        held = replace(people, rows=people.rows[trial == trials[position]])
        forecast, own = held.forecast(model), fit._sample.codings
        changed = {name: value for name, value in model.options.items() if value != fit.options[name]}
        unseen = [
            name
            for name, coding in model._sample.codings.items()
            if name in own and len(coding.levels) < len(own[name].levels)
        ]
        return forecast, measure_trials(held, forecast, [trials[position]])[0], changed, unseen

    with on_cluster(client):
        results, failed = attempt_replicates(
            hold_out,
            len(trials),
            "Leaving trials out",
            workers=workers,
            portable=1,
            most_failures=MOST_FAILED_TRIALS,
        )
    found = np.full((len(levels), len(names_of(target.kind, target.causal)), 3), np.nan)
    predicted, remarks = np.full((3, len(trial)), np.nan), dict[str, list[str]]()
    for position, (forecast, measures, changed, unseen) in results.items():
        found[trials[position]], predicted[:, trial == trials[position]] = measures, forecast
        for remark in _remarks(changed, unseen):
            remarks.setdefault(remark, []).append(levels[trials[position]])
    summary = summarise_trials(people, found[..., 0], found[..., 1])
    failures = {levels[trials[position]]: reason for position, reason in failed.items()}
    notes = [f"Without {name!r} the model could not be fitted. {reason}" for name, reason in failures.items()]
    notes += [f"Without {listing(names)}, {remark}." for remark, names in remarks.items()]
    if empty := [name for code, name in enumerate(levels) if code not in trials]:
        notes.append(f"No observed outcome to score in: {listing(empty)}.")
    notes += people_notes(people) + summary.notes
    return LeaveOneTrialOut(
        fit, target, tuple(notes), failures, summary, _prediction_table(people, Forecast(*predicted))
    )


def _remarks(changed: Mapping[str, Any], unseen: list[str]) -> list[str]:
    options = ", ".join(
        f"{name}={value!r}" for name, value in changed.items() if name not in ("prior", "device")
    )
    return [f"too few trials are left for random terms, so the model is fitted with {options}"] * bool(
        options
    ) + [f"a label of {name!r} is never seen, and is predicted as the commonest label" for name in unseen]


def _prediction_table(people: People, forecast: Forecast) -> pd.DataFrame:
    outcomes = people.outcomes
    columns = {
        "trial": np.array(people.table.trial.levels, object)[outcomes.trial],
        "predicted": forecast.in_arm(outcomes.arm) * outcomes.exposure,
        "control": forecast.control,
        "effect": forecast.difference,
    }
    return pd.DataFrame(columns, people.frame.index)
