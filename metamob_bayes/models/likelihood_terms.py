"""The terms of a sample's likelihood, without padding: one for each person, or for each period at risk."""

from typing import NamedTuple

import numpy as np

from metamob_bayes.data import Sample
from metamob_bayes.data.columns import Floats
from metamob_bayes.engine.rows import Structure
from metamob_bayes.families import LOGIT
from metamob_bayes.models.arrays import engine_rows
from metamob_bayes.models.design import Design
from metamob_bayes.models.predictor import Indices

_STRATIFIED = Structure(LOGIT, "stratified", False, False, False, False, False, 1, 1, 1, 1)


class Terms(NamedTuple):
    person: Indices
    period: Indices  # among those with events
    outcome: Floats
    weight: Floats


def likelihood_terms(sample: Sample) -> Terms:
    if sample.event is None:
        people = np.arange(len(sample.trial))
        return Terms(people, 0 * people, sample.outcome, sample.weight)
    rows = engine_rows(_STRATIFIED, sample, Design(()))
    assert rows.periods is not None
    used = np.asarray(rows.weight) > 0
    person, period = (np.asarray(part, np.intp)[used] for part in rows.periods[1:])
    return Terms(person, period, np.asarray(rows.outcome)[used], np.asarray(rows.weight)[used])
