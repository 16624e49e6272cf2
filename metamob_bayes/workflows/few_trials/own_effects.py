"""Each trial's effect from its own people."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from metamob_bayes.data import Sample
from metamob_bayes.data.columns import Floats
from metamob_bayes.engine.estimates import fit_model
from metamob_bayes.models.arrays import engine_rows
from metamob_bayes.models.design import Design
from metamob_bayes.models.predictor import Cases, Indices
from metamob_bayes.models.result import Model
from metamob_bayes.numerics.buckets import bucket
from metamob_bayes.numerics.compilation import run
from metamob_bayes.numerics.devices import find_device
from metamob_bayes.numerics.status import Status
from metamob_bayes.workflows.few_trials.settled import arm_gap_weights, places, selected

PEOPLE_PER_TERM, EVENTS_PER_SLOPE = 5, 5
"""A trial with fewer borrows the slopes, and the residual SD, of the whole fit."""
ONE_ARM, NO_EVENTS, ONLY_EVENTS, UNFITTED = "one arm", "no events", "only events", "no estimate"
BORROWED, SEPARATED, WITHHELD = "borrowed", "separated", "withheld"


class Own(NamedTuple):
    effect: float = math.nan
    se: float = math.nan
    df: float = math.inf
    note: str = ""


def own_effects(fit: Model) -> tuple[list[Own], Floats]:
    """Each trial's effect for its own people, and how far their moderators put it from the average person's."""
    sample, place = fit._sample, places(fit)
    effect = fit._predictor.effect(Cases(place, sample.values, sample.offset, None))
    by_trial = np.bincount(sample.trial, sample.weight * effect) / np.bincount(sample.trial, sample.weight)
    # Centred in the trial, the moderators' part sharpens its estimate and does not move it.
    offset = sample.offset + sample.treated * (effect - by_trial[sample.trial])
    sample = dataclasses.replace(sample, offset=offset)
    members = np.split(np.argsort(sample.trial, kind="stable"), np.cumsum(np.bincount(sample.trial))[:-1])
    own = [_own(fit, _part(sample, people, place)) for people in members]
    if fit._specification.design.trial_means is not None:
        return own, np.zeros(len(own))
    return own, by_trial - np.average(effect, weights=sample.weight)


def _part(sample: Sample, people: Indices, place: Indices) -> Sample:
    """One trial's people. Their subgroups stand in for trials, so that each has a baseline."""
    found, stratum = np.unique(place[people], return_inverse=True)
    trials = dataclasses.replace(sample.trials, levels=tuple(map(str, found)))
    return sample.take(people, trial=stratum.astype(np.int32), trials=trials)


def _own(fit: Model, sample: Sample) -> Own:
    whole, found = fit._specification.structure, fit._estimates
    people, events = sample.weight.sum(), math.inf
    if sample.treated.min() == sample.treated.max():
        return Own(note=ONE_ARM)
    if whole.counts_events:
        events = float(sample.weight @ (sample.outcome if sample.event is None else sample.event))
        if events == 0 or (fit.ipd.family == "binomial" and sample.outcome.all()):
            return Own(note=ONLY_EVENTS if events else NO_EVENTS)
        events = min(events, people - events) if fit.ipd.family == "binomial" else events
    design, strata = Design(fit._specification.design.main), len(sample.trials.levels)
    used = selected(fit)[: len(design.names)]
    slopes = sum(
        np.ptp(column) > 0 for column in np.compress(used, design.main_columns(sample.values, None), 0)
    )
    structure = dataclasses.replace(
        whole,
        baseline="stratified",
        random_effect=False,
        correlated=False,
        restricted=True,
        quasi=False,
        residual_by_trial=False,
        nodes=1,
        trials=bucket(strata, 8),
        subgroups=1,
        periods=bucket(len(live), 8) if (live := fit._specification.live_periods) else 1,
        selection=None,
        path_points=0,
    )

    def fitted(borrowing: bool) -> Own:
        borrowed = design.prognostic_part(sample.values, None, fit._predictor.slopes * borrowing)
        rows = engine_rows(structure, dataclasses.replace(sample, offset=sample.offset + borrowed), design)
        kept = np.pad(used & (not borrowing), (0, rows.covariates.shape[1] - len(used)))
        rows = rows._replace(covariates=rows.covariates * kept)
        own = run(fit_model, structure, None, rows, device=find_device(fit.options["device"]))
        effect, se, df = float(own.estimate[1]), float(own.se[1]), float(own.residual_df)
        if borrowing and whole.linear and (weight := arm_gap_weights(own.cells.weight).sum()):
            return Own(effect, float(found.sigma) / math.sqrt(weight), float(found.residual_df), BORROWED)
        if own.status != Status.OK or not (se > 0 and math.isfinite(effect + se)):
            return Own(note=UNFITTED)
        note = SEPARATED if own.separated else BORROWED if borrowing and slopes else ""
        return Own(effect, se, df if whole.linear else math.inf, note)

    small = people < PEOPLE_PER_TERM * (slopes + strata + 1) or events < EVENTS_PER_SLOPE * slopes
    own = fitted(small)
    return fitted(True) if own.note == UNFITTED and not small else own
