"""From a user's choices and data to a model that the data can support."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from metamob_bayes.data import Sample
from metamob_bayes.data.columns import listing
from metamob_bayes.engine.rows import Rows, Structure
from metamob_bayes.errors import InputError
from metamob_bayes.families import GAUSSIAN, Family
from metamob_bayes.models.arguments import require_choice
from metamob_bayes.models.completed import Data, live_periods, table_of
from metamob_bayes.models.design import Design
from metamob_bayes.models.design_rows import rows_and_trial_terms
from metamob_bayes.models.likelihood_choice import (
    check_node_model,
    check_residual,
    choose_family,
    choose_nodes,
    events_by_trial,
)
from metamob_bayes.models.prior_choice import resolve_prior
from metamob_bayes.models.selection import path_length
from metamob_bayes.models.specification import METHODS, Baseline, Specification
from metamob_bayes.numerics.buckets import bucket
from metamob_bayes.priors.covariance import BASELINE, EFFECT

STILL_AT_RISK = 0.2
"""Risks of a survival outcome are given at the end of the last period that this share of people enter."""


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

    rows, between_trials = rows_and_trial_terms(structure, sample, design, options, live)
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


def _horizon(sample: Sample, first_event: int) -> int:
    entering = np.cumsum(np.bincount(sample.outcome.astype(np.intp), sample.weight)[::-1])[::-1]
    return max(int(np.flatnonzero(entering >= STILL_AT_RISK * entering[0])[-1]), first_event)
