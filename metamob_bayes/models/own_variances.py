"""Give each subgroup of a tree its own random effects, with their own variances.

The subgroups still share the residual SD and the covariates' slopes. Given those, each is a small mixed model.
"""

import dataclasses
import math
from typing import Any, cast

import jax
import numpy as np

from metamob_bayes.engine.estimates import BySubgroup, Estimates
from metamob_bayes.engine.rows import Periods, Rows
from metamob_bayes.engine.subgroup_variances import fit_subgroup
from metamob_bayes.errors import FitError
from metamob_bayes.models.arrays import row_capacity
from metamob_bayes.models.inference import t_quantiles
from metamob_bayes.models.predictor import Indices
from metamob_bayes.models.specification import Specification
from metamob_bayes.numerics.buckets import padded
from metamob_bayes.numerics.compilation import run
from metamob_bayes.numerics.status import Status

MAX_ROUNDS = 50
_SETTLED = 1e-6


def with_own_variances(
    specification: Specification, rows: Rows, shared: Estimates, place: Indices, device: jax.Device
) -> Estimates:
    """From the fit with shared random effects. `place` is each person's subgroup."""
    whole = specification.structure
    structure = dataclasses.replace(
        whole, subgroups=1, residual_by_trial=False, selection=None, path_points=0
    )
    places, problems = _by_subgroup(rows, shared, place, whole.subgroups)
    trials = _trials_informing(specification, shared, places)
    sigma, settled = float(shared.sigma), False
    df = float(shared.residual_df if whole.restricted else shared.people.sum())
    for _ in range(MAX_ROUNDS):
        fits, squares, log_determinants = zip(
            *(
                run(
                    fit_subgroup, structure, specification.prior, own, sigma, shared.dispersion, device=device
                )
                for own in problems
            ),
            strict=True,
        )
        updated = math.sqrt(sum(squares) / df) if whole.linear else sigma
        if settled := abs(updated / sigma - 1) < _SETTLED:
            break
        sigma = updated
    own: Any = jax.tree.map(lambda *parts: np.stack(parts), *fits)

    def placed(table: Any, values: Any, first: int = 0) -> Any:
        table = np.array(table)
        table[first + places] = values
        return table

    def with_own(by_position: Any, values: Any) -> Any:
        return placed(placed(by_position, values[:, 0]), values[:, 1], whole.subgroups)

    limits = own.interval
    if limits is None:
        margin = own.se * t_quantiles(trials[:, None].astype(float) - 1)
        limits = own.estimate - margin, own.estimate + margin
    margin = shared.se * t_quantiles(np.array([df if whole.linear else math.inf]))
    others = shared.interval or (shared.estimate - margin, shared.estimate + margin)
    people = np.asarray(shared.people).sum((1, 2))[places]
    status: Any = max(shared.status, own.status.max(), Status.OK if settled else Status.NOT_CONVERGED)
    log_likelihood = own.log_likelihood.sum()
    if whole.linear:
        log_likelihood = -(sum(log_determinants) + df * (1 + np.log(2 * math.pi * sigma**2))) / 2
    return shared._replace(
        estimate=with_own(shared.estimate, own.estimate),
        se=with_own(shared.se, own.se),
        interval=(with_own(others[0], limits[0]), with_own(others[1], limits[1])),
        baselines=placed(shared.baselines, own.baselines[:, 0]),
        population_baselines=placed(shared.population_baselines, own.population_baselines[:, 0]),
        random_covariance=cast("Any", np.average(own.random_covariance, axis=0, weights=people)),
        sigma=cast("Any", np.asarray(sigma)),
        separated=shared.separated | own.separated.any(),
        log_likelihood=log_likelihood,
        status=status,
        by_subgroup=BySubgroup(
            placed(np.zeros((whole.subgroups, *shared.random_covariance.shape)), own.random_covariance),
            placed(np.zeros((whole.subgroups, *shared.random_effects.shape)), own.random_effects),
        ),
    )


def _by_subgroup(rows: Rows, shared: Estimates, place: Indices, subgroups: int) -> tuple[Indices, list[Rows]]:
    """The subgroups that have people, and the rows of each. They have one capacity, and so one program."""
    used = np.count_nonzero(rows.weight)
    of_row = place if rows.periods is None else place[np.asarray(rows.periods.person)[:used]]
    places, sizes = np.unique(of_row, return_counts=True)
    capacity = row_capacity(int(sizes.max()))
    offset = rows.offset + rows.covariates @ shared.estimate[2 * subgroups : -1]
    by_row: Any = rows.trial, rows.arm, rows.outcome, rows.weight / shared.trial_scale[rows.trial], offset
    bare: Any = {
        "covariates": np.zeros((capacity, 0)),
        "averaging": np.zeros(0),
        "covariate_count": np.int32(0),
    }
    problems = []
    for mine in np.split(np.argsort(of_row, kind="stable"), np.cumsum(sizes)[:-1]):
        # Padding repeats a real outcome, since a user's likelihood may not be defined at zero.
        fills = 0, 0, by_row[2][0], 0, 0
        own: Any = {
            name: padded(values[mine], capacity, fill=fill)
            for name, values, fill in zip(Rows._fields, by_row, fills, strict=False)
        }
        if (periods := rows.periods) is not None:
            indices: Any = (padded(np.asarray(index)[mine], capacity) for index in periods[1:])
            own["periods"] = Periods(periods.people, *indices)
        problems.append(rows._replace(selection=None, **own, **bare))
    return places, problems


def _trials_informing(specification: Specification, shared: Estimates, places: Indices) -> Indices:
    """For each subgroup. Only a proper prior can make up for too few."""
    present, structure = np.asarray(shared.people)[places] > 0, specification.structure
    trials = (present.all(2) if structure.random_effect else present.any(2)).sum(1)
    fewest = dict.fromkeys(structure.random_terms, int(trials.min()))
    if not dataclasses.replace(specification, trials_informing=fewest).integrates and (
        specification.prior is not None or trials.min() < 2
    ):
        raise FitError(
            f"A subgroup has both arms in only {trials.min()} of the trials, too few for heterogeneity='by-subgroup' "
            "without a proper prior. Use method='mpl' with the default prior, or raise min_size."
        )
    return trials
