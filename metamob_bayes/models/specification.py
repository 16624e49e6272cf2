"""From a user's choices and data to a model that the data can support, and the engine's arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from metamob_bayes.data import Coding, Sample
from metamob_bayes.data.columns import Floats, listing
from metamob_bayes.engine.rows import Rows, Structure
from metamob_bayes.errors import InputError
from metamob_bayes.families import GAUSSIAN, LOGIT, Family
from metamob_bayes.models.arguments import require_choice
from metamob_bayes.models.arrays import engine_rows
from metamob_bayes.models.completed import Data, live_periods, table_of
from metamob_bayes.models.design import Design
from metamob_bayes.models.likelihood_choice import (
    check_node_model,
    check_residual,
    choose_family,
    choose_nodes,
    events_by_trial,
)
from metamob_bayes.models.selection import SELECTING, path_length, selection_arrays
from metamob_bayes.numerics.buckets import bucket
from metamob_bayes.numerics.linalg import COLLINEAR
from metamob_bayes.priors import Prior, Separate
from metamob_bayes.priors.covariance import BASELINE, EFFECT, CovariancePrior
from metamob_bayes.priors.shrinkage import Shrinkage
from metamob_bayes.priors.source import LOG_ODDS_RATIO, STANDARDIZED
from metamob_bayes.priors.spread import SpreadPrior
from metamob_bayes.priors.suitability import require_suitable

METHODS = ("mpl", "reml", "ml", "pql", *SELECTING)
STILL_AT_RISK = 0.2
"""Risks of a survival outcome are given at the end of the last period that this share of people enter."""
Baseline = Literal["stratified", "random", "common"]


@dataclass(frozen=True)
class Specification:
    """A checked model. It holds no participant rows."""

    structure: Structure
    method: str
    prior: CovariancePrior | None
    design: Design
    trials: Coding
    live_periods: tuple[int, ...]  # the survival periods with events, counted from zero
    horizon: int  # the period, counted from one, at whose end risks are given
    trials_informing: dict[int, int]  # for each random term
    between_trial_terms: dict[int, list[int]]  # the design's columns that only that term's trials inform
    held_out_deviance: tuple[float, ...] = ()  # along the path, if trials were left out to choose its point
    barred: tuple[
        int, ...
    ] = ()  # the design's columns that are left out, since some imputation must drop them
    pooled: bool = False  # over imputations; the estimates then carry their intervals

    @property
    def periods_to_horizon(self) -> int:
        """How many of the live periods a risk covers. Other outcomes have one."""
        return max(int(np.searchsorted(self.live_periods, self.horizon)), 1)

    @property
    def integrates(self) -> bool:
        """Whether intervals come from the posterior, which an improper prior needs enough trials to have."""
        prior, correlated = self.prior, self.structure.correlated
        return prior is not None and all(
            prior.tails(term, correlated).density_slope < trials - 1
            for term, trials in self.trials_informing.items()
        )


def specify(
    data: Data,
    sample: Sample,
    design: Design,
    options: Mapping[str, Any],
    *,
    baseline: Baseline,
    random_effect: bool,
    trials: int,
    subgroups: int,
    without_random_terms: str,
) -> tuple[Specification, Rows]:
    """`trials` and `subgroups` are capacities. `without_random_terms` is the way forward with one trial."""
    ipd = table_of(data)
    method, by_trial = options["method"], options["residual"] == "by-trial"
    require_choice("method", method, METHODS)
    if options["correlated"] not in (True, False):
        raise InputError(f"correlated={options['correlated']!r} must be True or False.")
    family = choose_family(ipd, options["link"], options["node_model"])
    check_residual(options["residual"], family, ipd.roles.outcome)
    if not isinstance(family, Family):
        check_node_model(family, sample, ipd.roles.outcome)
        if method == "pql":
            raise InputError(
                "method='pql' is for the built-in families. With a node model, use 'mpl', 'reml' or 'ml'."
            )
    points = path_length(options)
    if points and not design.names:
        raise InputError(
            f"method={method!r} selects among covariates, and there are none. Name some, or use 'mpl'."
        )
    live = live_periods(data, sample)
    random_terms = (baseline == "random") + random_effect
    structure = Structure(
        family,
        baseline,
        random_effect,
        correlated=bool(options["correlated"]) and random_terms == 2,
        restricted=method not in ("ml", "pql"),
        quasi=method == "pql" and family is not GAUSSIAN,
        residual_by_trial=by_trial,
        nodes=choose_nodes(family, sample, random_terms, method, options["quadrature"]),
        trials=trials,
        subgroups=subgroups,
        periods=bucket(len(live), 8) if live and baseline == "stratified" else 1,
        selection=method if points else None,
        path_points=points and bucket(points, 128),
    )

    count, people = len(sample.trials.levels), sample.arm_sizes
    available = {BASELINE: count, EFFECT: int((people > 0).all(1).sum())}
    informing = {term: available[term] for term in structure.random_terms}
    if min(informing.values(), default=2) < 2:
        raise InputError(
            f"Column {ipd.roles.trial!r} has only one trial{' with both arms' * (count > 1)}, so differences "
            f"between trials cannot be estimated. Use {without_random_terms}."
        )
    if EFFECT in informing and structure.stratified and structure.counts_events:
        informing[EFFECT] = max(int(((people > 0).all(1) & (events_by_trial(sample) > 0)).sum()), 2)
    if by_trial and (small := people.sum(1) < 4).any():
        raise InputError(
            f"residual='by-trial' needs at least 4 people in each trial of {ipd.roles.trial!r}, and "
            f"{listing([sample.trials.levels[k] for k in np.flatnonzero(small)])} has fewer. "
            "Merge small trials, or use residual='common'."
        )

    rows, between_trials = _rows_and_trial_terms(structure, sample, design, options, live)
    specification = Specification(
        structure,
        method,
        resolve_prior(options["prior"], method, structure, informing),
        design,
        sample.trials,
        live,
        _horizon(sample, live[0] + 1) if live else 1,
        informing,
        between_trials,
    )
    return specification, rows


def rows_of(specification: Specification, sample: Sample, options: Mapping[str, Any]) -> Rows:
    """The engine's arrays for a model that is already specified."""
    rows, _ = _rows_and_trial_terms(
        specification.structure, sample, specification.design, options, specification.live_periods
    )
    np.asarray(rows.covariates)[:, list(specification.barred)] = 0
    if rows.selection is None or not specification.held_out_deviance:
        return rows
    best: Any = np.nanargmin(specification.held_out_deviance).astype(np.int32)
    return rows._replace(selection=rows.selection._replace(chosen=best))


def _rows_and_trial_terms(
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


def _horizon(sample: Sample, first_event: int) -> int:
    entering = np.cumsum(np.bincount(sample.outcome.astype(np.intp), sample.weight)[::-1])[::-1]
    return max(int(np.flatnonzero(entering >= STILL_AT_RISK * entering[0])[-1]), first_event)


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


def resolve_prior(
    prior: Prior | None, method: str, structure: Structure, informing: dict[int, int]
) -> CovariancePrior | None:
    if isinstance(prior, Shrinkage):
        raise InputError(
            f"prior= is for the heterogeneity between trials. Pass {prior!r} to posterior as interactions=."
        )
    if prior is not None and not isinstance(prior, SpreadPrior | CovariancePrior):
        raise InputError(
            f"prior={prior!r} is not a prior. Use one from metamob_bayes.priors, such as HalfCauchy(0.5), "
            "or a preset from priors.load(name)."
        )
    penalized = method == "mpl" or method in SELECTING
    if prior is not None and not penalized:
        raise InputError(f"method={method!r} uses no prior. Leave prior= out, or use method='mpl'.")
    if prior is not None and not structure.random_terms:
        raise InputError(
            "Nothing in this model varies at random between trials, so it takes no prior. Leave prior= out."
        )
    if not penalized or not structure.random_terms:
        return None
    if isinstance(prior, SpreadPrior):
        resolved: CovariancePrior = (
            Separate(effect=prior) if structure.random_effect else Separate(baseline=prior)
        )
    else:
        resolved = prior or Separate()
    scale = STANDARDIZED if structure.linear else LOG_ODDS_RATIO if structure.family is LOGIT else None
    require_suitable(resolved, structure.random_terms, scale, structure.family.name)
    for term, trials in informing.items():
        tails = resolved.tails(term, structure.correlated)
        if tails.penalty_slope >= trials - 1:
            raise InputError(
                f"With {trials} trials, {prior!r} leaves the penalized likelihood with no maximum: it rises with "
                f"tau{term} at least as fast as the likelihood falls. Use the default prior, or give this one "
                "a positive rate or a finite scale."
            )
        if not tails.avoids_zero:
            raise InputError(
                f"{prior!r} does not keep tau{term} away from zero, which MPL needs. Use the default prior, "
                "raise this one's shape or df, or use method='reml'."
            )
    return resolved
