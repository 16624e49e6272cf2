"""What workflows and summaries ask of any fit or posterior."""

from typing import Any

from metamob_bayes.models.posterior.result import Posterior
from metamob_bayes.models.result import Model

AnyFit = Any
"""A model, a tree or a forest. The docstring of `validation` lists what they have in common."""


def plain_models(fit: AnyFit) -> int:
    return 1 if fit.imputations is None else len(fit.imputations)


def plain_model(fit: AnyFit, index: int) -> AnyFit:
    return fit if fit.imputations is None else fit.per_imputation(index)


def model_of(fit: Any) -> Model:
    """For a posterior, the model that it came from."""
    return fit.fit if isinstance(fit, Posterior) else fit


def scale_of(fit: Any) -> str:
    model = model_of(fit)
    if model._family is None:
        return f"link scale of {model._specification.structure.family.name}"
    return "mean difference" if model.ratio_name is None else f"log {model.ratio_name}"


def outcome_of(fit: Any) -> str:
    ipd = model_of(fit).ipd
    level = "" if ipd.family not in ("binomial", "survival") else f" = {ipd.event_label}"
    return f"{ipd.roles.response}{level}"


def arms_of(fit: Any) -> str:
    ipd = model_of(fit).ipd
    return f"{ipd.roles.treatment} = {ipd.arms.treated} against {ipd.arms.control}"


def prior_of(fit: Any) -> str | None:
    model = model_of(fit)
    return None if fit.prior is None else model._in_words(fit.prior, mode=fit is model)
