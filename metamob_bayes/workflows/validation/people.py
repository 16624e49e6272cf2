"""The people whom a model is scored on, and its predictions for them."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.data import Roles
from metamob_bayes.data.coded import CodedTable
from metamob_bayes.data.coding import learn_coding
from metamob_bayes.data.columns import Floats
from metamob_bayes.data.labels import cells_of, label_of, positions
from metamob_bayes.engine.validation.outcomes import Forecast, Indices, Outcomes
from metamob_bayes.engine.validation.resampling import Population
from metamob_bayes.errors import InputError
from metamob_bayes.models.arguments import require_period_end
from metamob_bayes.models.eligibility import scorable
from metamob_bayes.models.fit_check import require_fit
from metamob_bayes.models.forests.result import Forest
from metamob_bayes.models.result import Model
from metamob_bayes.workflows.fits import AnyFit


@dataclass(frozen=True)
class Target:
    """What is predicted."""

    kind: Any  # as in `Outcomes`
    time: float | None  # for survival
    causal: bool  # whether the contrasts of the arms are effects
    linear: bool  # whether an effect on the link scale is the difference in outcomes

    @staticmethod
    def of(fit: AnyFit, time: float | None) -> "Target":
        require_fit("Validation", fit, Model | Forest)
        if time is not None:
            require_period_end(time, fit.ipd.period_ends)
        own = fit.options.get("node_model")
        kinds = {"binomial": "binary", "survival": "binary", "poisson": "count"}
        kind = "real" if own is not None and own.mean is None else kinds.get(fit.ipd.family, "real")
        linear = fit.ipd.family == "gaussian" and own is None
        return Target(kind, fit.horizon if time is None else time, not fit.options.get("interim"), linear)


@dataclass(frozen=True, eq=False)
class People:
    """Some rows of a table."""

    table: CodedTable
    roles: Roles
    rows: Indices
    target: Target

    @staticmethod
    def fitted(fit: AnyFit, target: Target, imputation: int = 0) -> "People":
        """Those of a plain fit, or of a pooled one as one imputation completed them."""
        ipd = fit.ipd if fit.imputations is None else fit.imputations[imputation]
        return People(ipd._coded, ipd.roles, np.flatnonzero(fit._sample.kept), target)

    @property
    def weight(self) -> Floats:
        return self.table.weight[self.rows]

    @functools.cached_property
    def frame(self) -> pd.DataFrame:
        """Without the outcome, so that no prediction can depend on it."""
        hidden = [name for name in (self.roles.outcome, self.roles.event) if name is not None]
        return self.table.frame.iloc[self.rows].drop(columns=hidden)

    @functools.cached_property
    def outcomes(self) -> Outcomes:
        table, rows, outcome = self.table, self.rows, self.table.outcome
        exposure = self.roles.exposure
        found = Outcomes(
            self.target.kind,
            len(table.trial.levels),
            table.trial.codes[rows].astype(np.intp),
            table.treated[rows].astype(np.intp),
            outcome.values[rows],
            np.ones(len(rows)) if exposure is None else np.exp(table.offset_terms[exposure][rows]),
        )
        if outcome.event is None or outcome.last_share is None or self.target.time is None:
            return found
        horizon = outcome.period_ends.index(self.target.time) + 1
        event, share = outcome.event[rows] * (found.value <= horizon), outcome.last_share[rows]
        outlasted = (event == 0) & (found.value - 1 + share >= horizon)
        return found._replace(
            value=event,
            horizon=horizon,
            last_period=np.where(outlasted, horizon, found.value - 1).astype(np.intp),
            last_share=np.where(outlasted, 1.0, share),
        )

    def population(self, columns: Iterable[str]) -> Population:
        """To draw resamples and folds from. `columns` order the people whose outcomes tie."""
        table, rows = self.table, self.rows
        names = sorted(set(columns) - {self.roles.trial})
        coded = sorted(
            (learn_coding(name, table.frame[name]) for name in names),
            key=lambda pair: pair[0].kind != "numeric",
        )
        outcome = [part for part in (table.outcome.values, table.outcome.event) if part is not None]
        contents = [*outcome, *table.offset_terms.values(), *(values for _, values in coded)]
        trial, arm = table.trial.codes[rows], table.treated[rows].astype(np.intp)
        return Population.of(trial, arm, self.weight, [values[rows] for values in contents])

    def forecast(self, fit: AnyFit, *, lenient: bool = True) -> Forecast:
        """If `lenient`, a label that the model never saw counts as the commonest that it did."""
        frame = for_unit_exposure(fit, _with_known_labels(fit, self.frame) if lenient else self.frame)
        time = self.target.time
        control = fit.predict(frame, treated=False, time=time)
        if not self.target.causal:
            # Only rules read the link, and they need effects.
            contrast = fit.predict(frame, treated=True, time=time) - control
            return Forecast(control, contrast, contrast)
        link = fit.predict_effect(frame)
        difference = link if self.target.linear else fit.predict_effect(frame, scale="difference", time=time)
        return Forecast(control, difference, link)


def observed_people(fit: AnyFit, target: Target) -> People:
    """Those fitted, less any whose outcome was imputed. Their covariates keep their holes."""
    if fit.imputations is None:
        return People.fitted(fit, target)
    ipd = fit.ipd
    if fit.imputations._holes_inferred and ipd.family != "gaussian" and not scorable(ipd._coded).all():
        raise InputError(
            f"Only observed outcomes can be scored, but an imputed {ipd.roles.response!r} that "
            "is the same in every imputation cannot be told from one. Give from_frames the table with its "
            "holes as incomplete=, or from_long the rows of imputation 0."
        )
    return People(ipd._coded, ipd.roles, np.flatnonzero(scorable(ipd._coded)), target)


def for_unit_exposure(fit: AnyFit, frame: pd.DataFrame) -> pd.DataFrame:
    exposure = fit.ipd.roles.exposure
    return frame if exposure is None else frame.assign(**{exposure: 1.0})


def _with_known_labels(fit: AnyFit, frame: pd.DataFrame) -> pd.DataFrame:
    sample, changes = fit._sample, {}
    for name, coding in sample.codings.items():
        if not coding.levels:
            continue
        cells = cells_of(frame[name])
        found = zip(positions(cells.values, coding.levels), cells.values, strict=True)
        unseen = cells.rows_where([code is None and label_of(value) != "" for code, value in found])
        if unseen.any():
            seen = ~np.isnan(sample.values[name])
            commonest = np.bincount(sample.values[name][seen].astype(np.intp), sample.weight[seen]).argmax()
            changes[name] = np.where(unseen, coding.levels[commonest], frame[name].to_numpy(object))
    return frame.assign(**changes) if changes else frame
