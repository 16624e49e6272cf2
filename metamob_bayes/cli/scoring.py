"""One table of predictions for new people, from any kind of model."""

from typing import Any

import pandas as pd

from metamob_bayes.data import Coding
from metamob_bayes.data.columns import refuse_cells
from metamob_bayes.errors import InputError
from metamob_bayes.models.posterior.result import Posterior
from metamob_bayes.models.predicting import NOT_CAUSAL
from metamob_bayes.models.result import Model
from metamob_bayes.models.risk import FirstStage, RiskModel
from metamob_bayes.models.tree import Tree
from metamob_bayes.notices import warn
from metamob_bayes.workflows.analysis.settings import check_direction
from metamob_bayes.workflows.fits import model_of

_WAYS_FORWARD = (
    "If it is a code for a missing value, name it with --missing. If it is right, pass --extrapolate."
)


def columns_for(fit: Any) -> tuple[list[Coding], list[Coding]]:
    """Those that `scores` needs, and those that only help to fill in missing values."""
    model = model_of(fit)
    known = list(model._sample.codings.values())
    terms = [Coding(name, "numeric") for name in (model.ipd.roles.offset, model.ipd.roles.exposure) if name]
    if not isinstance(model, Model):
        return known + terms, []
    design = model._specification.design
    used = {*design.codings, *model._split_codings}
    spare = [coding for coding in known if coding not in used] if model.imputations is not None else []
    return [coding for coding in known if coding in used] + terms, spare


def refuse_extremes(fit: Any, people: pd.DataFrame) -> None:
    """A code for a missing value, or a slip of units, would give a confident and absurd prediction."""
    model = model_of(fit)
    for coding in columns_for(fit)[0]:
        if extent := model._extents.get(coding.name):
            refuse_cells(
                people[coding.name],
                extent.excludes(coding.encode(people)),
                f"That is {extent}. {_WAYS_FORWARD}",
            )


def scores(
    fit: Any, people: pd.DataFrame, better: str | None, threshold: float | None, time: float | None
) -> pd.DataFrame:
    """For a trial of average baseline and effect. `effect` is `treated` less `control`."""
    model = model_of(fit)
    check_direction(better, threshold, model.ipd.family)
    if better is not None and not isinstance(fit, Posterior):
        raise InputError(
            "A probability of benefit needs a posterior. Use effect_posterior.metamob, or leave better= out."
        )
    if isinstance(fit, FirstStage):
        raise InputError("A first stage is blind to the arms, so it predicts no effect. Save its risk model.")
    when = {} if time is None else {"time": time}
    columns: dict[str, Any] = {}
    if isinstance(model, Tree):
        columns["subgroup"] = model.apply(people)
    if isinstance(fit, RiskModel):
        columns["risk_score"] = fit.risk_score(people)
    for arm, treated in (("control", False), ("treated", True)):
        columns[arm] = fit.predict(people, treated=treated, **when)
    if isinstance(model, Model) and model._has_interim:
        if better is not None:
            raise InputError(f"{NOT_CAUSAL} To predict outcomes alone, leave better= out.")
        warn(NOT_CAUSAL, stacklevel=2)
        return pd.DataFrame(columns, people.index)
    columns["effect"] = columns["treated"] - columns["control"]
    if isinstance(fit, Posterior):
        limits = fit.effect_intervals(people, scale="difference", time=time)
        columns |= {"effect_lower": limits["lower"], "effect_upper": limits["upper"]}
    if fit.ratio_name:
        columns[fit.ratio_name.replace(" ", "_")] = fit.predict_effect(people, scale="ratio")
    if better is not None:
        columns["prob_benefit"] = fit.prob_benefit(
            people, threshold, better=better, scale="difference", time=time
        )
    return pd.DataFrame(columns, people.index)
