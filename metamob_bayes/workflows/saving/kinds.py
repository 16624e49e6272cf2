"""Each kind of result, to and from a file's content."""

from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.data.privacy import blanked
from metamob_bayes.errors import InputError
from metamob_bayes.families import NodeModel
from metamob_bayes.models.forests.result import Forest
from metamob_bayes.models.mixed import MixedModel
from metamob_bayes.models.posterior.draws import Draws
from metamob_bayes.models.posterior.result import Posterior
from metamob_bayes.models.posterior.run import label_of
from metamob_bayes.models.result import Model
from metamob_bayes.models.risk import FirstStage, RiskModel
from metamob_bayes.models.selection import path_length
from metamob_bayes.models.tree import Tree
from metamob_bayes.workflows.fits import model_of
from metamob_bayes.workflows.saving import forests, loaded, parts
from metamob_bayes.workflows.saving.archive import Content
from metamob_bayes.workflows.saving.equations import (
    Withheld,
    describe_predicting,
    places_of,
    rebuild_predicting,
)
from metamob_bayes.workflows.saving.loaded import DIGITS, STRATA, Loaded, Part, describe_results
from metamob_bayes.workflows.screening.chain import ScreenedTree

KINDS: dict[str, tuple[type, type[Loaded]]] = {
    "posterior": (Posterior, loaded.LoadedPosterior),
    "forest": (Forest, forests.LoadedForest),
    "screened tree": (ScreenedTree, forests.LoadedScreenedTree),
    "tree": (Tree, loaded.LoadedTree),
    "risk model": (RiskModel, loaded.LoadedRiskModel),
    "first stage": (FirstStage, loaded.LoadedFirstStage),
    "mixed model": (MixedModel, loaded.LoadedMixedModel),
}
"""By the name in a file: the class that is saved and the one that is loaded. A subclass precedes its parent."""


def kind_of(result: object) -> str:
    for kind, (original, _) in KINDS.items():
        if isinstance(result, original):
            return kind
    raise InputError(
        f"A value of type {type(result).__name__} cannot be saved. Pass a fitted model, tree, forest or posterior "
        "first, as in save(fit, path). To keep another result, write its tables with to_csv."
    )


def describe(result: Any) -> Content:
    if isinstance(result, Loaded):
        return result._saved
    kind = kind_of(result)
    if isinstance(result, Forest):
        return {"kind": kind} | describe_results(result, KINDS[kind][1]) | forests.describe_forest(result)
    own = _describe_posterior(result) if isinstance(result, Posterior) else _describe_model(result)
    more: Content = {"prior": lambda: result.prior}
    more |= {"wald_test": result.wald_test} if isinstance(result, MixedModel) else {}
    more |= {"trials": lambda: _trials(result)} if isinstance(result, MixedModel | Posterior) else {}
    more |= {"draws": lambda: _draws(result)} if isinstance(result, Posterior) else {}
    more |= {"strata": lambda: result.strata(STRATA)} if isinstance(result, RiskModel | Posterior) else {}
    return {"kind": kind} | describe_results(result, KINDS[kind][1], **more) | own


def rebuild(saved: Content, version: str, node_model: NodeModel | None) -> Any:
    original, kind = KINDS[saved["kind"]]
    if original is Posterior:
        attributes = _rebuild_posterior(saved) | {"fit": rebuild(saved["fit"], version, node_model)}
    elif original is Forest:
        attributes = forests.rebuild_forest(saved, version, node_model)
    else:
        attributes = rebuild_predicting(saved, node_model) | {"_estimates": _rebuild_path(saved["path"])}
    if issubclass(original, Tree):
        attributes["root"] = parts.rebuild_node(iter(saved["nodes"]), 0, {})
    if original is ScreenedTree:
        attributes["screening"] = forests.LoadedScreening._of(saved["screening"], version)
    if original is RiskModel:
        attributes["first_stage"] = rebuild(saved["first_stage"], version, node_model)
    return kind._of(saved, version, **attributes)


def _trials(result: MixedModel | Posterior) -> pd.DataFrame:
    return blanked(result.trials, Withheld.of(model_of(result)).names)


def _draws(post: Posterior) -> pd.DataFrame:
    trials = Withheld.of(post.fit).names
    own = [key for key in post._parameters if key[0].startswith("trial_") and key[1] in trials]
    return post.draws.assign(**dict.fromkeys(map(label_of, own), np.nan))


def _describe_model(fit: Model) -> Content:
    # Finished text, so that a later release shows the equation as it was published.
    equation = {
        form: [fit.equation(digits=digits, latex=form == "latex") for digits in DIGITS]
        for form in ("text", "latex")
    }
    content = describe_predicting(fit) | {"path": _describe_path(fit), "equation": equation}
    if isinstance(fit, Tree):
        content["nodes"] = parts.describe_nodes(fit.root)
    if isinstance(fit, ScreenedTree):
        content["screening"] = describe_results(fit.screening, forests.LoadedScreening)
    if isinstance(fit, RiskModel):
        content["first_stage"] = describe(fit.first_stage)
    return content


def _describe_path(fit: Model) -> Content | None:
    """What the plot of a LASSO or boosting path draws."""
    if (path := fit._estimates.path) is None:
        return None
    points, columns = path_length(fit.options), len(fit._specification.design.names)
    return {
        "chosen": int(path.chosen),
        "lambdas": np.asarray(path.strength)[:points],
        "standardized": np.asarray(path.standardized)[:points, :columns],
        "kept": np.asarray(fit._estimates.kept)[:columns],
    }


def _rebuild_path(saved: Content | None) -> Part:
    if saved is None:
        return Part(path=None)
    path = Part(chosen=saved["chosen"], strength=saved["lambdas"], standardized=saved["standardized"])
    return Part(path=path, kept=saved["kept"])


def _describe_posterior(post: Posterior) -> Content:
    draws, places, withheld = post._draws, places_of(post.fit), Withheld.of(post.fit)
    sets = places if draws.trial_effects.shape[1] > 1 else [0]
    return {
        "fit": describe(post.fit),
        "terms": parts.describe_design(withheld.from_design(post._design)),
        "draws": {
            "slopes": draws.slopes,
            "baselines": draws.baselines[:, places],
            "effects": draws.effects[:, places],
            **withheld.from_arrays(draws.trial_baselines[:, places], draws.trial_effects[:, sets]),
            "new_trial": draws.new_trial[:, sets],
        },
        "effect_draws": np.array(list(post._effect_draws.values())),
    }


def _rebuild_posterior(saved: Content) -> dict[str, Any]:
    names = ("slopes", "baselines", "effects", "trial_baselines", "trial_effects", "new_trial")
    unused = dict.fromkeys(Draws._fields, np.zeros((len(saved["draws"]["effects"]), 0)))
    return {
        "_design": parts.rebuild_design(saved["terms"]),
        "_draws": Draws(**unused | {name: saved["draws"][name] for name in names}),
    }
