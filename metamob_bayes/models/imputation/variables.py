"""The rows and columns that take part in an imputation, and how each column is modelled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from metamob_bayes.data import IPD
from metamob_bayes.data.coded import CodedTable
from metamob_bayes.data.coding import learn_coding
from metamob_bayes.data.columns import Codes, Floats, Mask, column_of, refuse_cells
from metamob_bayes.data.summaries import spread_by_trial
from metamob_bayes.errors import InputError
from metamob_bayes.models.eligibility import randomized

_MOST_ORDERED_LABELS = 5
"""An ordered column with more is treated as a score."""
_ENOUGH_TO_BE_TRIAL_LEVEL = 10
"""People who agree with another in their trial, before a column is taken to describe whole trials."""

Model = Literal["scale", "count", "labels", "ordered labels", "score", "by trial"]


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    model: Model
    values: Floats  # over the usable rows: numbers or the codes of labels, NaN in the holes
    of_outcome: bool = False
    hidden: bool = False  # a predictor that is not a column of the table

    @property
    def holes(self) -> Codes:
        return np.flatnonzero(np.isnan(self.values))

    @property
    def support(self) -> Floats:
        return np.unique(self.values[~np.isnan(self.values)])


@dataclass(frozen=True, eq=False)
class People:
    """The rows that have a trial, an arm, a weight and an offset."""

    rows: Codes  # their places in the table
    trial: Codes
    treated: Codes
    weight: Floats
    offset: Floats

    def reordered(self, order: Codes) -> "People":
        return People(*(array[order] for array in vars(self).values()))


def people_of(ipd: IPD) -> People:
    coded = ipd._coded
    usable = randomized(coded)
    if len(np.unique(coded.treated[usable])) < 2:
        raise InputError(
            f"The rows that have a trial, and a weight and offset if any, do not cover both arms of "
            f"{ipd.roles.treatment!r}. Look at the data with ipd.audit()."
        )
    offset = sum(coded.offset_terms.values(), np.zeros(len(usable)))
    trial = np.unique(coded.trial.codes[usable], return_inverse=True)[1]
    treated = coded.treated[usable].astype(np.intp)
    return People(np.flatnonzero(usable), trial, treated, coded.weight[usable], offset[usable])


def variables_of(ipd: IPD, columns: Sequence[str], people: People) -> list[Variable]:
    """The outcome comes first."""
    variables = _outcome(ipd, people)
    for name in columns:
        coding, values = learn_coding(name, column_of(ipd._coded.frame, name))
        variables.append(_covariate(name, coding.kind, values[people.rows], people))
    ipd._coded.require_no_codes({one.name: one.values for one in variables if not one.hidden})
    if np.ptp(people.offset) > 0:
        variables.append(Variable("(offset)", "scale", people.offset, hidden=True))
    for variable in variables:
        if np.isnan(variable.values).all():
            raise InputError(
                f"Column {variable.name!r} has no observed value to impute from. Leave it out, or fill it in."
            )
        if not variable.hidden:
            _refuse_weighted_holes(ipd, people, variable)
    return [_settled(variable) for variable in variables]


def _covariate(name: str, kind: str, values: Floats, people: People) -> Variable:
    levels = len(np.unique(values[~np.isnan(values)]))
    model: Model = "scale" if kind == "numeric" else "score" if kind == "ordered" else "labels"
    if levels == 2:
        model = "labels"
    elif model == "score" and levels <= _MOST_ORDERED_LABELS:
        model = "ordered labels"
    spread = spread_by_trial(values, people.trial, people.trial.max() + 1)
    agreeing = np.maximum(spread.count - 1, 0).sum()
    if agreeing >= _ENOUGH_TO_BE_TRIAL_LEVEL and not np.any(spread.highest > spread.lowest):
        # A complete one stays a predictor.
        model = "by trial" if np.isnan(values).any() else model
    return Variable(name, model, values)


def _settled(variable: Variable) -> Variable:
    """A constant needs no equation."""
    return replace(variable, model="by trial") if len(variable.support) == 1 else variable


def _outcome(ipd: IPD, people: People) -> list[Variable]:
    outcome, name = ipd._coded.outcome, ipd.roles.outcome
    if outcome.event is None:
        models: dict[str, Model] = {"gaussian": "scale", "binomial": "labels", "poisson": "count"}
        return [Variable(name, models[outcome.family], outcome.values[people.rows], of_outcome=True)]
    event, hazard = outcome.event[people.rows], _cumulative_hazard(ipd._coded, people)
    return [
        Variable(str(ipd.roles.event), "labels", event, of_outcome=True, hidden=True),
        Variable(name, "scale", hazard, of_outcome=True, hidden=True),
    ]


def _cumulative_hazard(coded: CodedTable, people: People) -> Floats:
    """Nelson and Aalen's estimate at each person's last time, scaled to their trial's rate of events."""
    outcome = coded.outcome
    assert outcome.event is not None
    assert outcome.last_share is not None
    time, event, share = (array[people.rows] for array in (outcome.values, outcome.event, outcome.last_share))
    known: Mask = ~np.isnan(time + event)
    period, weight = np.where(known, time - 1, 0).astype(np.intp), people.weight * known
    event, share = np.where(known, event, 0), np.where(known, share, 0)
    leaving = np.bincount(period, weight)
    at_risk = leaving.sum() - leaving.cumsum() + np.bincount(period, weight * share)
    hazard = np.bincount(period, weight * event) / np.maximum(at_risk, 1e-9)
    pooled = hazard.cumsum()[period] - (1 - share) * hazard[period]
    # Five expected events steady the rate of a small centre.
    rate = (np.bincount(people.trial, weight * event) + 5) / (np.bincount(people.trial, weight * pooled) + 5)
    # Rounding removes what the order of rows did to the sums.
    return np.where(known, np.round(pooled * rate[people.trial], 10), np.nan)


def _refuse_weighted_holes(ipd: IPD, people: People, variable: Variable) -> None:
    if (name := ipd.roles.weights) is None:
        return
    shared = np.zeros(len(ipd._coded.weight), bool)
    shared[people.rows] = np.isnan(variable.values) & (people.weight != 1)
    refuse_cells(
        ipd._coded.frame[name],
        shared,
        f"That row lacks {variable.name!r}, and each person needs an imputed value of their own. Give such "
        f"rows once for each person, with a weight of 1: frame.loc[frame.index.repeat(frame[{name!r}])] "
        "repeats all rows, and then needs no weights=.",
    )
