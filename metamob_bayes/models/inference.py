"""Which interval each coefficient gets."""

import math
from typing import Any

import numpy as np

from metamob_bayes.data.columns import Floats, Mask
from metamob_bayes.engine.estimates import Estimates
from metamob_bayes.errors import FitError
from metamob_bayes.models.predictor import Indices
from metamob_bayes.models.specification import Specification
from metamob_bayes.priors.covariance import EFFECT


def inference(specification: Specification, found: Estimates, positions: Indices) -> Floats:
    """Estimate, SE and the 95% limits, a row for each of the engine's coefficients at `positions`.

    `found` may be a stack of fits with no covariates.
    """
    estimate, se = np.asarray(found.estimate)[..., positions], np.asarray(found.se)[..., positions]
    is_final = specification.integrates or specification.pooled or found.by_subgroup is not None
    if found.interval is not None and is_final:
        return np.stack(
            [estimate, se, *(np.asarray(limit)[..., positions] for limit in found.interval)], axis=-1
        )
    margin = se * t_quantiles(complete_df(specification, found)[..., positions])
    return np.stack([estimate, se, estimate - margin, estimate + margin], axis=-1)


def residual_df(specification: Specification, found: Estimates) -> Any:
    structure = specification.structure
    return np.asarray(found.residual_df, float)[()] if structure.linear or structure.quasi else math.inf


def complete_df(specification: Specification, found: Estimates) -> Floats:
    """The df of each coefficient's t interval, where no value is imputed and no prior is integrated over."""
    df = np.full(found.estimate.shape, np.expand_dims(residual_df(specification, found), -1))
    for term in specification.between_trial_terms:
        df[..., _varying(specification, term)] = between_trial_df(specification, found, term)
    return df


def varies_between_trials(specification: Specification, found: Estimates) -> Mask:
    varies = np.zeros(len(found.estimate), bool)
    for term in specification.between_trial_terms:
        varies[_varying(specification, term)] = True
    return varies


def _varying(specification: Specification, term: int) -> list[int]:
    """The engine's positions of the coefficients that only the trials of one random term inform."""
    subgroups = specification.structure.subgroups
    own = range(term * subgroups, (term + 1) * subgroups)
    average_effect = [-1] * (term == EFFECT)
    return [
        *own,
        *(2 * subgroups + column for column in specification.between_trial_terms[term]),
        *average_effect,
    ]


def between_trial_df(specification: Specification, found: Estimates, term: int) -> int:
    spent = sum(bool(found.kept[index]) for index in specification.between_trial_terms[term])
    return specification.trials_informing[term] - 1 - spent


def require_trials_to_spare(specification: Specification, found: Estimates) -> None:
    """Refuse a fit whose tau the data cannot inform, and no prior does."""
    for term, columns in specification.between_trial_terms.items():
        if not specification.integrates and between_trial_df(specification, found, term) < 1:
            raise FitError(
                f"The terms {[specification.design.names[index] for index in columns]} are constant within "
                f"trials, and use up all {specification.trials_informing[term]} trials: none is left to "
                f"estimate tau{term}. Drop such a term, or use method='mpl' with the default prior."
            )


def t_quantiles(df: Floats) -> Floats:
    from scipy.special import stdtrit  # Slow to import, and the default method does without it.

    distinct = np.sort(list(set(df.ravel().tolist())))
    return np.asarray(stdtrit(distinct, 0.975))[distinct.searchsorted(df)]
