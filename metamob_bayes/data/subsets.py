"""A resample or a fold as an IPD of its own."""

from dataclasses import replace

import numpy as np
import pandas as pd

from metamob_bayes.data.coded import CodedTable
from metamob_bayes.data.columns import Floats
from metamob_bayes.data.filled import outcome_arrays
from metamob_bayes.data.ipd import IPD
from metamob_bayes.data.labels import MISSING, Labels
from metamob_bayes.data.roles import Roles


def reweighted(ipd: IPD, weight: Floats, drawn_from: int = 0) -> IPD:
    """The rows of positive `weight`, each counted that often. Arms, events and periods keep their coding."""
    coded, roles = ipd._coded, ipd.roles
    rows = np.flatnonzero((weight > 0) & (coded.trial.codes != MISSING))
    frame = coded.frame.iloc[rows]
    if roles.weights is not None or (weight[rows] != 1).any():
        frame, roles = _with_weights(frame, roles, weight[rows])
    present, trial = np.unique(coded.trial.codes[rows], return_inverse=True)
    outcome: dict[str, Floats] = {
        name: values[rows] for name, values in outcome_arrays(coded.outcome).items()
    }
    subset = CodedTable(
        frame,
        Labels(trial, tuple(coded.trial.levels[code] for code in present)),
        coded.treated[rows],
        replace(coded.outcome, **outcome),  # type: ignore[arg-type]
        weight[rows],
        {name: term[rows] for name, term in coded.offset_terms.items()},
        # The whole passed, and a value can lie further apart in a part of it.
        trusted=frame.columns,
        drawn_from=drawn_from,
    )
    return ipd._recoded(subset, roles)


def weighted(ipd: IPD, weight: Floats, drawn_from: int) -> IPD:
    """As `reweighted`, but the rows with no weight stay."""
    frame, roles = _with_weights(ipd._coded.frame, ipd.roles, weight)
    coded = replace(ipd._coded, frame=frame, weight=weight, trusted=frame.columns, drawn_from=drawn_from)
    return ipd._recoded(coded, roles)


def _with_weights(frame: pd.DataFrame, roles: Roles, weight: Floats) -> tuple[pd.DataFrame, Roles]:
    name = "copies"
    while name in frame.columns:
        name += "_"
    return frame.assign(**{name: weight}), replace(roles, weights=name)
