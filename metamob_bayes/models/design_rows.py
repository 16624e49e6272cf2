"""The engine's arrays for a design, and the columns that only differences between trials inform."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from metamob_bayes.data import Sample
from metamob_bayes.data.columns import Floats
from metamob_bayes.engine.rows import Rows, Structure
from metamob_bayes.models.arrays import engine_rows
from metamob_bayes.models.design import Design
from metamob_bayes.models.selection import selection_arrays
from metamob_bayes.models.specification import Specification
from metamob_bayes.numerics.linalg import COLLINEAR
from metamob_bayes.priors.covariance import EFFECT


def rows_of(specification: Specification, sample: Sample, options: Mapping[str, Any]) -> Rows:
    """The engine's arrays for a model that is already specified."""
    rows, _ = rows_and_trial_terms(
        specification.structure, sample, specification.design, options, specification.live_periods
    )
    np.asarray(rows.covariates)[:, list(specification.barred)] = 0
    if rows.selection is None or not specification.held_out_deviance:
        return rows
    best: Any = np.nanargmin(specification.held_out_deviance).astype(np.int32)
    return rows._replace(selection=rows.selection._replace(chosen=best))


def rows_and_trial_terms(
    structure: Structure, sample: Sample, design: Design, options: Mapping[str, Any], live: tuple[int, ...]
) -> tuple[Rows, dict[int, list[int]]]:
    rows = engine_rows(structure, sample, design, live)
    if design.trial_means is not None:
        np.asarray(rows.covariates)[:, _redundant_within_arms(rows, len(design.names))] = 0
    between_trials = _trial_level_columns(structure, design, rows)
    if structure.selection:
        free, width = int(rows.covariate_count) - len(design.names), rows.covariates.shape[1]
        trial_level = {term: values for term, (_, values) in between_trials.items()}
        rows = rows._replace(
            selection=selection_arrays(structure, sample, options, design, free, width, trial_level)
        )
    return rows, {term: columns for term, (columns, _) in between_trials.items()}


def _redundant_within_arms(rows: Rows, count: int) -> np.ndarray:
    """The columns that earlier ones determine within each trial's arms.

    An example is the interaction of a label that only one arm has. Centring makes it differ from its main effect,
    but only between trials, so its coefficient would be wild.
    """
    used = np.count_nonzero(rows.weight)
    cell, columns = np.asarray(2 * rows.trial + rows.arm)[:used], np.asarray(rows.covariates)[:used, :count]
    if not 0 < 2 * count <= used - len(np.unique(cell)):
        return np.zeros(0, np.intp)  # So many columns determine each other by chance.
    one_of_cell = np.zeros(cell.max() + 1, np.intp)
    one_of_cell[cell] = np.arange(used)
    within = columns - columns[one_of_cell[cell]]
    return np.flatnonzero(np.diagonal(np.linalg.qr(within, mode="r")) ** 2 <= COLLINEAR * (within**2).sum(0))


def _trial_level_columns(
    structure: Structure, design: Design, rows: Rows
) -> dict[int, tuple[list[int], Floats]]:
    """For each random term, the columns that vary only as it does, and their values by trial."""
    used = np.count_nonzero(rows.weight > 0)
    cell = np.asarray(2 * rows.trial[:used] + rows.arm[:used], np.intp)
    columns = np.asarray(rows.covariates)[:used, : len(design.names)]
    one_of_cell = np.full(2 * int(rows.trial_count), -1)
    one_of_cell[cell] = np.arange(used)
    # Nearly every column gives itself away in the first rows.
    suspects = np.flatnonzero((columns[:32] == columns[one_of_cell[cell[:32]]]).all(0))
    constant = [
        int(index) for index in suspects if (columns[:, index] == columns[one_of_cell[cell], index]).all()
    ]
    control, treated = one_of_cell.reshape(-1, 2).T
    by_trial = columns[np.where(treated >= 0, treated, control)]
    found = {
        term: [index for index in constant if (index >= len(design.main_names)) == (term == EFFECT)]
        for term in structure.random_terms
    }
    return {term: (indices, by_trial[:, indices]) for term, indices in found.items()}
