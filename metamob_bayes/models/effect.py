"""Effect and update models: every covariate predicts the outcome and may change the treatment effect."""

from collections.abc import Sequence
from typing import Any

from metamob_bayes.data import IPD, Imputations
from metamob_bayes.data.columns import as_names
from metamob_bayes.errors import InputError
from metamob_bayes.models.mixed import MixedModel
from metamob_bayes.models.mixed_model import fit_design, mixed_options, select_design


def effect_model(
    ipd: IPD | Imputations,
    covariates: Sequence[str],
    method: str = "mpl",
    *,
    interim: Sequence[str] = (),
    **options: Any,
) -> MixedModel:
    """Predict each person's outcome and treatment effect, with a correlated random baseline and effect.

    Args:
        ipd: The data, or imputations of them, whose fits are pooled.
        covariates: Baseline columns. Each gets a main effect and an interaction with the treatment.
        method: "mpl", "reml", "ml", "pql", "lasso" or "boosting".
        interim: Columns measured after randomization, which make it the update model. It then predicts
            outcomes for people under way in their arm. Its contrasts of the arms are not causal effects.
        **options: Those of `mixed_model`, such as `within_trial`, `splines`, `tuning` and `prior`.
    """
    covariates, interim = as_names(covariates), as_names(interim)
    if not covariates + interim:
        raise InputError("An effect model needs columns. Name at least one with covariates=.")
    options = mixed_options({"baseline": "random", "method": method} | options)
    sample, design = select_design(ipd, [], covariates + interim, options)
    return fit_design(
        MixedModel,
        ipd,
        sample,
        design,
        effect_model,
        {"covariates": covariates, "interim": interim} | options,
    )
