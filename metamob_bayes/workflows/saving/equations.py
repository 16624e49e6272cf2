"""All that a model's predictions need, to and from a file's content."""

import dataclasses
from typing import Any, NoReturn

import numpy as np

from metamob_bayes.data import Roles
from metamob_bayes.data.arms import Arms
from metamob_bayes.data.columns import Floats, Mask
from metamob_bayes.errors import InputError
from metamob_bayes.families import CLOGLOG, GAUSSIAN, LOGIT, POISSON, Family, NodeModel
from metamob_bayes.models.design import Design
from metamob_bayes.models.extremes import Extent
from metamob_bayes.models.predictor import Predictor
from metamob_bayes.models.result import Model
from metamob_bayes.models.tree import Tree
from metamob_bayes.workflows.saving import parts
from metamob_bayes.workflows.saving.archive import Content
from metamob_bayes.workflows.saving.loaded import Counted, Part, refusing
from metamob_bayes.workflows.saving.values import describe_value, rebuild_value

_LINKS = {"identity": GAUSSIAN, "log": POISSON, "logit": LOGIT, "cloglog": CLOGLOG}
_ROLES = ("trial", "treatment", "outcome", "event", "weights", "offset", "exposure")
_PROBES = (-3.0, -0.5, 0.25, 1.0, 4.0)
"""Values of the linear predictor, at which a node model's mean is recognised."""


def places_of(fit: Model) -> list[int]:
    """The engine's numbers for the subgroups, from left to right."""
    return list(fit.root.places) if isinstance(fit, Tree) else [0]


def lone_people(fit: Model) -> Mask:
    """By [subgroup, trial]: the stratified baselines that rest on one person, and so give away their outcome."""
    people = np.array([np.asarray(member.estimates.people).sum(2) for member in fit._members])
    lone: Any = ((people > 0) & (people <= 1)).any(0) & fit._specification.structure.stratified
    return lone[places_of(fit), : len(fit._specification.trials.levels)]


def withheld(baselines: Floats, lone: Mask) -> Floats:
    """`baselines` end in [subgroup, trial, period]."""
    return np.where(lone[..., None], np.nan, baselines)


def describe_predicting(fit: Model) -> Content:
    specification, ipd, pool = fit._specification, fit.ipd, fit._pool
    places, lone = places_of(fit), lone_people(fit)
    return {
        "roles": {role: getattr(ipd.roles, role) for role in _ROLES},
        "arms": {"control": ipd.arms.control, "treated": ipd.arms.treated_labels},
        "family": ipd.family,
        "event_label": ipd.event_label,
        **_describe_link(specification.structure.family),
        "periods": {
            "ends": ipd.period_ends,
            "with_events": specification.live_periods,
            "horizon": specification.horizon,
        },
        "trials": parts.describe_coding(specification.trials),
        "columns": list(map(parts.describe_coding, fit._sample.codings.values())),
        "spreads": {name: [extent.mean, extent.sd] for name, extent in fit._extents.items()},
        "reaches": {name: extent.reach for name, extent in fit._extents.items()},
        "options": describe_value(fit.options),
        "terms": parts.describe_design(specification.design),
        "effect_unit": float(fit._effect_unit),
        "predictor": _describe_predictor(fit._predictor, places, lone),
        "imputed": pool
        and {
            "predictors": [_describe_predictor(one, places, lone) for one in pool.predictors],
            "fillable": list(fit._fillable),
            "filling": parts.describe_filling(fit._covariate_model) if fit._fillable else None,
            "selected": pool.selected,
        },
    }


def rebuild_predicting(saved: Content, node_model: NodeModel | None) -> dict[str, Any]:
    """The attributes that `Predicting` reads."""
    family, design = _rebuild_link(saved, node_model), parts.rebuild_design(saved["terms"])
    codings = {column["name"]: parts.rebuild_coding(column) for column in saved["columns"]}
    periods, options, imputed = saved["periods"], rebuild_value(saved["options"]), saved["imputed"]
    predictor = _rebuild_predictor(saved["predictor"], family, design)
    attributes = {
        "ipd": Part(
            roles=Roles(**{role: saved["roles"][role] for role in _ROLES}),
            arms=Arms(saved["arms"]["control"], tuple(saved["arms"]["treated"])),
            family=saved["family"],
            event_label=saved["event_label"],
            period_ends=tuple(periods["ends"]),
        ),
        "_specification": Part(
            structure=Part(family=family, subgroups=len(predictor.effects)),
            design=design,
            trials=parts.rebuild_coding(saved["trials"]),
            live_periods=tuple(periods["with_events"]),
            horizon=periods["horizon"],
        ),
        "_sample": Part(codings=codings),
        "_extents": {
            name: Extent(mean, sd, saved.get("reaches", {}).get(name, 0))
            for name, (mean, sd) in saved["spreads"].items()
        },
        "_options": options | ({"node_model": family} if options.get("node_model") else {}),
        "_predictor": predictor,
        "_pool": None,
    }
    if imputed is None:
        return attributes
    each = tuple(_rebuild_predictor(one, family, design) for one in imputed["predictors"])
    count = Counted(count=len(each))
    return attributes | {
        "_pool": Part(imputations=count, members=count, predictors=each, selected=imputed["selected"]),
        "_fillable": {name: codings[name] for name in imputed["fillable"]},
        "_covariate_model": imputed["filling"] and parts.rebuild_filling(imputed["filling"]),
    }


def _describe_predictor(predictor: Predictor, places: list[int], lone: Mask) -> Content:
    """Without the engine's spare subgroups and trials."""
    trials = lone.shape[1]
    return {
        "slopes": predictor.slopes,
        "baselines": predictor.baselines[places],
        "effects": predictor.effects[places],
        "trial_baselines": withheld(predictor.trial_baselines[places, :trials], lone),
        "trial_effects": predictor.trial_effects[places, :trials],
        "trial_covariance": predictor.trial_covariance[places],
        "trial_means": predictor.design.trial_means,
    }


def _rebuild_predictor(saved: Content, family: NodeModel, design: Design) -> Predictor:
    if saved["slopes"].shape != (len(design.names),):
        raise ValueError("its slopes do not match its terms")
    return Predictor(
        family=family,
        design=dataclasses.replace(design, trial_means=saved["trial_means"]),
        slopes=saved["slopes"],
        baselines=saved["baselines"],
        effects=saved["effects"],
        trial_baselines=saved["trial_baselines"],
        trial_effects=saved["trial_effects"],
        trial_covariance=saved["trial_covariance"],
    )


def _describe_link(family: NodeModel) -> Content:
    if isinstance(family, Family):
        return {"link": next(name for name, known in _LINKS.items() if known is family), "node_model": None}
    means = None if family.mean is None else family.expected(np.array(_PROBES)).tolist()
    return {"link": None, "node_model": {"name": family.name, "predictors": _PROBES, "means": means}}


def _rebuild_link(saved: Content, given: NodeModel | None) -> NodeModel:
    own = saved["node_model"]
    if own is None:
        if given is not None:
            raise InputError("This model was not fitted with a node model. Leave node_model= out.")
        return _LINKS[saved["link"]]
    way = f"Pass the node model {own['name']!r} that it was fitted with: load(path, node_model=...)."
    if given is None:

        def unknown_mean(_: Any) -> NoReturn:
            raise InputError(f"Expected outcomes need a function, mean=, which a file cannot hold. {way}")

        return NodeModel(refusing("Fitting"), mean=own["means"] and unknown_mean, name=own["name"])
    at = np.array(own["predictors"])
    if (given.mean is None) != (own["means"] is None) or not np.allclose(
        given.expected(at), own["means"] or at, rtol=1e-9, atol=0, equal_nan=True
    ):
        raise InputError(f"The mean= of this node model is not that of the saved model. {way}")
    return given
