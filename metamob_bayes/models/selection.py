"""The settings of the LASSO and of boosting, and the choice of a point on their paths."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, cast

import jax
import numpy as np
from numpy.typing import NDArray

from metamob_bayes.data import Sample
from metamob_bayes.data.columns import Floats
from metamob_bayes.engine.estimates import Estimates, fit_model
from metamob_bayes.engine.rows import Rows, Selection, Structure
from metamob_bayes.engine.sparse.path import held_out_deviance
from metamob_bayes.errors import InputError
from metamob_bayes.models.arguments import require_choice, require_number
from metamob_bayes.models.design import Design
from metamob_bayes.numerics.buckets import bucket, padded
from metamob_bayes.numerics.compilation import run
from metamob_bayes.priors.covariance import CovariancePrior

SELECTING = ("lasso", "boosting")
BY_TRIALS = "leave-trials-out"
DEFAULTS = {"tuning": "bic", "steps": None, "step_length": 0.1, "refit_selected": False}
MAX_STEPS = 100_000
MAX_FOLDS = 10


def path_length(options: Mapping[str, Any]) -> int:
    """The points on the path, the model with no penalized term among them; 0 if nothing is selected."""
    method, tuning, steps = options["method"], options["tuning"], options["steps"]
    if method not in SELECTING:
        if changed := [name for name, default in DEFAULTS.items() if options.get(name, default) != default]:
            raise InputError(
                f"{changed[0]}= is for method='lasso' or 'boosting', not {method!r}. Leave it out."
            )
        return 0
    if options["node_model"] is not None or options["residual"] != "common":
        raise InputError(
            f"method={method!r} takes neither node_model= nor residual='by-trial'. Leave it out, or use 'mpl'."
        )
    if steps is not None:
        require_number("steps", steps, 2, MAX_STEPS, whole=True)
    require_number("step_length", options["step_length"], 1e-6, 1)
    if isinstance(tuning, str):
        require_choice("tuning", tuning, ("bic", "aic", BY_TRIALS))
    elif method == "lasso":
        require_number("tuning", tuning, 0, 1e300)
    else:
        require_number("tuning", tuning, 0, MAX_STEPS, whole=True)
        steps = max(steps or 0, tuning, 2)
    return int(steps or 100) if method == "lasso" else int(steps or 500) + 1


def selection_arrays(
    structure: Structure,
    sample: Sample,
    options: Mapping[str, Any],
    design: Design,
    free: int,
    width: int,
    trial_level: dict[int, Floats],
) -> Selection:
    """`free` columns, which are not penalized, follow the design's. `trial_level` is by random term."""
    sizes, tuning, points = design.sizes + [free] * bool(free), options["tuning"], path_length(options)
    first = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)
    term = np.concatenate(
        [np.repeat(np.arange(len(sizes)), sizes), len(sizes) + np.arange(width - first[-1])]
    )
    given, is_lasso, people = not isinstance(tuning, str), structure.selection == "lasso", sample.weight.sum()
    bases = [_orthonormal(columns) for columns in trial_level.values()] or [np.zeros((1, 1))]
    basis_width = bucket(max(basis.shape[1] for basis in bases), 4)
    return cast("Any", Selection)(
        term=term.astype(np.int32),
        first=padded(first, width + 1),
        term_count=np.int32(len(sizes)),
        free=(np.arange(width) >= first[-1] - free) & (np.arange(width) < first[-1]),
        partner=padded(np.array(design.partners, np.int32), width, fill=-1),
        trial_basis=np.stack([padded(basis, structure.trials, basis_width) for basis in bases], axis=1),
        points=np.int32(points),
        step_length=float(options["step_length"]),
        top=0.0,
        lowest_share=1e-3 if 2 * first[-1] < people else 0.05,
        last_strength=float(tuning) if given and is_lasso else -1.0,
        cost=2.0 if tuning == "aic" else math.log(people),
        chosen=np.int32((points - 1 if is_lasso else tuning) if given else -1),
    )


def _orthonormal(columns: Floats) -> Floats:
    """A basis of the constant and the given columns, a row for each trial.

    If the columns would leave too few trials to estimate tau from, it is of the constant alone.
    """
    centred = columns - columns.mean(0)
    both = np.column_stack([np.ones(len(columns)), centred / np.maximum(np.abs(centred).max(0), 1e-300)])
    left, singular, _ = np.linalg.svd(both, full_matrices=False)
    basis, trials = left[:, singular > 1e-8 * singular[0]], len(columns)
    return (
        basis if basis.shape[1] - 1 <= max((trials - 1) // 2, trials - 3) else both[:, :1] / math.sqrt(trials)
    )


def deviance_leaving_trials_out(
    structure: Structure,
    prior: CovariancePrior | None,
    rows: Rows,
    sample: Sample,
    whole: Estimates,
    device: jax.Device,
) -> Floats:
    """At each point of the path, the deviance of trials that did not inform it, summed over all trials."""
    count = len(sample.trials.levels)
    if count < 2:
        raise InputError(f"tuning={BY_TRIALS!r} needs at least two trials. Use tuning='bic'.")
    assert rows.selection is not None
    assert whole.path is not None
    # Dealt out by size and then by outcome, so that the folds are alike and no label decides them.
    people, total = (np.bincount(sample.trial, sample.weight * values) for values in (1, sample.outcome))
    fold_of = np.argsort(np.lexsort((total, people))) % MAX_FOLDS
    on_same_grid = rows._replace(selection=rows.selection._replace(top=whole.path.strength[0]))
    deviance = np.zeros(len(whole.path.strength))
    for fold in range(min(count, MAX_FOLDS)):
        path = run(fit_model, structure, prior, _only(on_same_grid, fold_of != fold), device=device).path
        assert path is not None
        deviance += run(
            held_out_deviance, structure, _only(rows, fold_of == fold), path.slopes, device=device
        )
    return deviance[: int(rows.selection.points)]


def _only(rows: Rows, trials: NDArray[np.bool_]) -> Rows:
    """The other trials have no weight."""
    periods, selection = rows.periods, rows.selection
    assert selection is not None
    if periods is not None:
        periods = periods._replace(
            people=periods.people._replace(weight=periods.people.weight * trials[periods.people.trial])
        )
    basis = np.zeros(selection.trial_basis.shape)
    for term in range(basis.shape[1]):
        remaining = _orthonormal(np.asarray(selection.trial_basis)[: len(trials)][trials, term].round(12))
        basis[np.flatnonzero(trials), term, : remaining.shape[1]] = remaining
    selection = selection._replace(trial_basis=cast("Any", basis))
    return rows._replace(weight=rows.weight * trials[rows.trial], periods=periods, selection=selection)


def refit_selected(
    structure: Structure,
    prior: CovariancePrior | None,
    rows: Rows,
    found: Estimates,
    device: jax.Device,
    columns: NDArray[np.bool_] | None = None,
) -> Estimates:
    """MPL with only the selected terms, or the given `columns`, and no penalty on them."""
    assert found.path is not None
    selected = found.path.slopes[found.path.chosen] != 0 if columns is None else columns
    plain = dataclasses.replace(structure, selection=None, path_points=0)
    refitted = run(
        fit_model,
        plain,
        prior,
        rows._replace(covariates=rows.covariates * selected, selection=None),
        device=device,
    )
    return refitted._replace(path=found.path, kept=found.kept)
