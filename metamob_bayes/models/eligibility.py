"""Which rows of a table can inform a comparison of the arms."""

import numpy as np

from metamob_bayes.data.coded import CodedTable
from metamob_bayes.data.columns import Mask
from metamob_bayes.data.labels import MISSING


def randomized(table: CodedTable) -> Mask:
    """The rows with all the roles that cannot be imputed: a trial, an arm, a weight and any offset."""
    known = ~np.isnan(sum(table.offset_terms.values(), table.treated))
    return known & (table.trial.codes != MISSING) & (table.weight > 0)


def scorable(table: CodedTable) -> Mask:
    """Those of them whose outcome was observed."""
    event = table.outcome.event
    return randomized(table) & ~np.isnan(table.outcome.values + (0 if event is None else event))


def trials_with_both_arms(table: CodedTable, rows: Mask) -> int:
    cell = 2 * table.trial.codes[rows] + table.treated[rows].astype(np.intp)
    return int((np.bincount(cell, minlength=2 * len(table.trial.levels)).reshape(-1, 2) > 0).all(1).sum())
