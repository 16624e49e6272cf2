"""All that a model's predictions need, to and from a file's content."""

import dataclasses
import itertools
from typing import Any, NamedTuple, NoReturn

import numpy as np

from metamob_bayes.data import Roles
from metamob_bayes.data.arms import Arms
from metamob_bayes.data.columns import Floats, Mask
from metamob_bayes.data.privacy import too_few
from metamob_bayes.errors import InputError
from metamob_bayes.families import CLOGLOG, GAUSSIAN, LOGIT, POISSON, Family, NodeModel
from metamob_bayes.models.design import Design
from metamob_bayes.models.extremes import Extent
from metamob_bayes.models.filling import CovariateModel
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


class Withheld(NamedTuple):
    """What would give a few people's values away. Subgroups are from left to right."""

    names: list[str]
    trials: Mask
    baselines: Mask  # [subgroup, trial]
    effects: Mask  # the same, with one subgroup if all share the trials' departures

    @staticmethod
    def of(fit: Model) -> "Withheld":
        levels, own = fit._specification.trials.levels, fit._estimates.by_subgroup is not None
        each = [
            np.asarray(one.estimates.people).sum(2)[places_of(fit), : len(levels)] for one in fit._members
        ]
        trials = too_few(each[0].sum(0))
        cells = np.tile(trials, (len(each[0]), 1))
        for people in each if fit._specification.structure.stratified or own else ():
            small = too_few(people)
            # An empty cell's baseline is made from the trial's others.
            cells |= small | ((people == 0) & small.any(0))
        return Withheld(
            list(itertools.compress(levels, trials)), trials, cells, cells if own else trials[None]
        )

    def from_arrays(self, baselines: Floats, effects: Floats) -> Content:
        """They end in [subgroup, trial, period] and [subgroup, trial]."""
        return {
            "trial_baselines": np.where(self.baselines[..., None], np.nan, baselines),
            "trial_effects": np.where(self.effects, np.nan, effects),
        }

    def from_design(self, design: Design) -> Design:
        if design.trial_means is None:
            return design
        return dataclasses.replace(design, trial_means=np.where(self.trials, np.nan, design.trial_means))

    def from_filling(self, model: CovariateModel) -> CovariateModel:
        return dataclasses.replace(model, trial_means=np.where(self.trials[:, None], 0.0, model.trial_means))


def describe_predicting(fit: Model) -> Content:
    specification, ipd, pool = fit._specification, fit.ipd, fit._pool
    places, withheld = places_of(fit), Withheld.of(fit)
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
        "terms": parts.describe_design(withheld.from_design(specification.design)),
        "effect_unit": float(fit._effect_unit),
        "predictor": _describe_predictor(fit._predictor, places, withheld),
        "imputed": pool
        and {
            "predictors": [_describe_predictor(one, places, withheld) for one in pool.predictors],
            "fillable": list(fit._fillable),
            "filling": parts.describe_filling(withheld.from_filling(fit._covariate_model))
            if fit._fillable
            else None,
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


def _describe_predictor(predictor: Predictor, places: list[int], withheld: Withheld) -> Content:
    """Without the engine's spare subgroups and trials."""
    trials = len(withheld.trials)
    return {
        "slopes": predictor.slopes,
        "baselines": predictor.baselines[places],
        "effects": predictor.effects[places],
        **withheld.from_arrays(
            predictor.trial_baselines[places, :trials], predictor.trial_effects[places, :trials]
        ),
        "trial_covariance": predictor.trial_covariance[places],
        "trial_means": withheld.from_design(predictor.design).trial_means,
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
