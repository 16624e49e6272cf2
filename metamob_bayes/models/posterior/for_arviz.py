"""The one module that touches ArviZ. Release 0.23 has its own container, and 1.x uses xarray's DataTree."""

from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.data.columns import Floats
from metamob_bayes.models.posterior.pointwise import Pointwise
from metamob_bayes.models.posterior.run import Parameters

_DIMENSIONS = {
    "coefficient": "term",
    "first_stage": "score_term",
    "trial_departure": "trial",
    "trial_sigma": "trial",
    "parameter": "name",
}


def inference_data(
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
