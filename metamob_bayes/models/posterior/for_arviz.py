"""The one module that touches ArviZ. Release 0.23 has its own container, and 1.x uses xarray's DataTree."""

from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.data.columns import Floats
from metamob_bayes.errors import InputError
from metamob_bayes.models.posterior.chains import Settings
from metamob_bayes.models.posterior.draws import Draws
from metamob_bayes.models.posterior.pointwise import Pointwise, pointwise_at
from metamob_bayes.models.posterior.run import Parameters
from metamob_bayes.models.result import Model
from metamob_bayes.numerics.batches import stream

MAX_POINTWISE = 100_000_000
"""Draws times observations, in an ArviZ object. Its two tables of that size take 1.6 GB."""
_DIMENSIONS = {
    "coefficient": "term",
    "first_stage": "score_term",
    "trial_departure": "trial",
    "trial_sigma": "trial",
    "parameter": "name",
}


def least_thinning(fit: Model, draws: Draws) -> int:
    sample, live = fit._sample, fit._specification.live_periods
    each = np.searchsorted(live, sample.outcome) if live else np.ones(len(sample.trial))
    return int(np.ceil(np.ceil(sample.weight) @ each * len(draws.effects) / MAX_POINTWISE))


def thinned_data(
    fit: Model,
    draws: Draws,
    parameters: Parameters,
    statistics: dict[str, Floats],
    settings: Settings,
    thin: int,
    *,
    by_row: bool,
) -> Any:
    if by_row and thin < (least := least_thinning(fit, draws)):
        raise InputError(
            f"Draws times rows are past the limit of {MAX_POINTWISE:,}. Use thin={least} or by_row=False."
        )
    by_chain = np.arange(settings.chains * settings.draws).reshape(settings.chains, -1)
    count = settings.draws // thin
    # Draws are dealt from the imputations in turn, so a stride would skip some of those altogether.
    which = by_chain[:, slice(0, count * thin, thin) if fit.imputations is None else slice(count)].ravel()
    return _inference_data(
        {key: values[which] for key, values in parameters.items()},
        {name: values[which] for name, values in statistics.items()},
        pointwise_at(fit, draws, which, stream(settings.seed, 0)) if by_row else None,
        np.flatnonzero(fit._sample.kept),
        settings.chains,
    )


def _inference_data(
    parameters: Parameters,
    statistics: dict[str, Floats],
    by_row: Pointwise | None,
    rows: np.ndarray,
    chains: int,
) -> Any:
    """`rows` are the fitted rows' positions in the user's table."""
    import arviz  # Slow to import.

    labels: dict[str, list[Any]] = {}
    for variable, label in parameters:
        labels.setdefault(variable, []).append(label)
    dims = {
        variable: [_DIMENSIONS.get(variable, "subgroup")] for variable, own in labels.items() if own != [None]
    }
    posterior = {
        variable: np.stack([parameters[variable, label] for label in own], axis=1)
        if variable in dims
        else parameters[variable, None]
        for variable, own in labels.items()
    }
    coords: dict[str, Any] = {dimension: labels[variable] for variable, (dimension,) in dims.items()}
    groups = {"posterior": posterior, "sample_stats": statistics}
    observed: dict[str, Any] = {}
    if by_row is not None:
        by_period = len(by_row.observed) > len(by_row.person)
        name = "event" if by_period else "outcome"
        groups["log_likelihood"] = {"outcome": by_row.log_likelihood}
        groups["posterior_predictive"] = {} if by_row.replicated is None else {name: by_row.replicated}
        observed = {"observed_data": {name: by_row.observed}}
        dims |= {"outcome": ["person"], "event": ["person_period"]}
        people = pd.Index(rows[by_row.person])
        coords["person"] = people.to_numpy() if people.is_unique else np.arange(len(people))
    by_chain: dict[str, Any] = {
        group: {name: values.reshape(chains, -1, *values.shape[1:]) for name, values in variables.items()}
        for group, variables in groups.items()
        if variables
    }
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(**by_chain, **observed, coords=coords, dims=dims)
    return arviz.from_dict(by_chain | observed, coords=coords, dims=dims)
