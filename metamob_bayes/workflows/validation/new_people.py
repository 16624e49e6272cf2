"""New data for external validation, coded as the model's own were."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from metamob_bayes.data import IPD, Imputations, Roles, as_frame
from metamob_bayes.data.coded import CodedTable
from metamob_bayes.data.columns import column_of, listing
from metamob_bayes.data.ipd import MAX_TRIALS
from metamob_bayes.data.labels import MAX_LEVELS, Labels, cells_of, labels_of, match_labels, positions
from metamob_bayes.data.outcomes import CLEAR_OPPOSITES, learn_outcome
from metamob_bayes.data.roles import offset_terms, weights_of
from metamob_bayes.errors import InputError
from metamob_bayes.models.eligibility import scorable
from metamob_bayes.workflows.comparable import require_comparable
from metamob_bayes.workflows.fits import AnyFit
from metamob_bayes.workflows.validation.people import People, Target


def tables_of(
    fit: AnyFit, new: object, target: Target
) -> tuple[int, Callable[[int], tuple[CodedTable, Roles]]]:
    """How many versions the new data have, and a function that gives each."""
    if isinstance(new, Imputations):
        return len(new), lambda index: _checked(fit.ipd, new[index], target)
    table = (
        _checked(fit.ipd, new, target)
        if isinstance(new, IPD)
        else _coded_like(fit.ipd, as_frame(new), target)
    )
    return 1, lambda _: table


def new_people(fit: AnyFit, table: CodedTable, roles: Roles, target: Target) -> tuple[People, list[str]]:
    """Those who can be predicted and scored, and a note on the rest."""
    lacking = {"an outcome, arm, trial or weight": ~scorable(table)}
    if fit.imputations is None and hasattr(fit, "_specification"):
        design = fit._specification.design
        needed = design.codings
        lacking |= {coding.name: np.isnan(coding.encode(table.frame)) for coding in needed}
    lost = np.any(list(lacking.values()), axis=0)
    reasons = "; ".join(f"{name} ({rows.sum():,})" for name, rows in lacking.items() if rows.any())
    if lost.all():
        raise InputError(
            f"No row of the new data can be scored, for want of: {reasons}. Fill the values in, or fit the "
            "model to imputations, which lets it predict for people with missing covariates."
        )
    notes = [f"{lost.sum():,} rows of the new data are left out, for want of: {reasons}."] * bool(lost.any())
    trials = table.trial
    if gone := [
        trials.levels[code] for code in np.setdiff1d(np.arange(len(trials.levels)), trials.codes[~lost])
    ]:
        notes.append(f"No row is left of: {listing(gone)}.")
    return People(table, roles, np.flatnonzero(~lost), target), notes


def _checked(own: IPD, new: IPD, target: Target) -> tuple[CodedTable, Roles]:
    require_comparable(own, new)
    _require_horizon(new.period_ends, target)
    return new._coded, new.roles


def _coded_like(own: IPD, frame: pd.DataFrame, target: Target) -> tuple[CodedTable, Roles]:
    """Unlike an IPD, it may have one arm, and needs no column of trials or weights."""
    roles = own.roles if own.roles.weights in frame.columns else replace(own.roles, weights=None)
    if frame.empty:
        raise InputError("The new data are empty. Give one row for each participant.")
    trials = Labels(np.zeros(len(frame), np.intp), ("new",))
    if roles.trial in frame.columns:
        trials = labels_of(
            cells_of(column_of(frame, roles.trial)), MAX_TRIALS, "That is the limit on trials."
        )
    arms = match_labels(column_of(frame, roles.treatment), (own.arms.control, *own.arms.treated_labels))
    if own.event_label is not None:
        _require_same_labels(own, column_of(frame, roles.response))
    outcome = learn_outcome(frame, roles, own.family, own.event_label, own.period_ends or None)
    _require_horizon(outcome.period_ends, target)
    treated = np.minimum(arms.as_floats(), 1.0)
    return CodedTable(
        frame, trials, treated, outcome, weights_of(frame, roles), offset_terms(frame, roles)
    ), roles


def _require_same_labels(own: IPD, column: pd.Series) -> None:
    """Under another coding, such as 1 and 2 for 0 and 1, the model's event could stand for none."""
    labels = labels_of(cells_of(column), MAX_LEVELS, "It must have two.").levels
    if all(position is None for position in positions(labels, [str(own.event_label)])):
        raise InputError(
            f"Column {column.name!r} of the new data has no {own.event_label!r}, which is the model's event, so it "
            "cannot be scored. If events have another label there, pass an IPD with its own event_value=."
        )
    others = [label for label in labels if positions([label], [str(own.event_label)]) == [None]]
    no_event = CLEAR_OPPOSITES.get(str(own.event_label).casefold())
    if no_event is not None and others and positions(others, [no_event]) != [0]:
        raise InputError(
            f"Column {column.name!r} of the new data has {listing(labels)}, and in the model {own.event_label!r} is "
            "the event. Recode it to match, or pass an IPD with its own event_value=."
        )


def _require_horizon(ends: tuple[float, ...], target: Target) -> None:
    if target.time is not None and target.time not in ends:
        raise InputError(
            f"No period of the new data ends at time {target.time:g}: they end at {list(ends)}. "
            "Choose a time= that ends a period in both the model and the new data."
        )
