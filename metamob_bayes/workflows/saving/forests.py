"""A forest and a screened tree's screening, to and from a file's content."""

from typing import Any

import numpy as np

from metamob_bayes.engine.forests.routes import Routes
from metamob_bayes.families import NodeModel
from metamob_bayes.models.forests.fitting import Linear, Stand
from metamob_bayes.models.forests.grove import Grove
from metamob_bayes.models.forests.result import Forest
from metamob_bayes.workflows.saving import parts
from metamob_bayes.workflows.saving.archive import Content
from metamob_bayes.workflows.saving.equations import describe_predicting, rebuild_predicting
from metamob_bayes.workflows.saving.loaded import (
    Counted,
    Loaded,
    LoadedFit,
    LoadedMixedModel,
    LoadedTree,
    Part,
    refusing,
    storing,
)
from metamob_bayes.workflows.saving.values import describe_value
from metamob_bayes.workflows.screening.chain import ScreenedTree, Screening

_ROUTES = ("variable", "threshold", "unordered", "left_levels", "rest_left", "left", "right")
_NO_RESULTS = {"summary": "", "results": {}, "unavailable": describe_value({})}


@storing("importance importances untested trees tried options")
class LoadedForest(LoadedFit, Forest):
    partial_dependence = refusing("partial_dependence")


@storing("table kept dropped importance alpha interactions")
class LoadedScreening(Loaded, Screening):
    """Without its forest, whose many cuts would say far more about the participants than the tree does."""

    forest: Any = property(refusing("Growing the screening's forest again"))


class LoadedScreenedTree(LoadedTree, ScreenedTree):
    @property
    def options(self) -> dict[str, Any]:
        return dict(self._options)


def describe_forest(forest: Forest) -> Content:
    """Without the out-of-bag scores, which are by participant."""
    return {
        "moderators": [parts.describe_coding(forest._sample.codings[name]) for name in forest._names],
        "imputations": forest.imputations and len(forest.imputations),
        "stands": list(map(_describe_stand, forest._stands)),
    }


def rebuild_forest(saved: Content, version: str, node_model: NodeModel | None) -> dict[str, Any]:
    codings = {column["name"]: parts.rebuild_coding(column) for column in saved["moderators"]}
    stands = tuple(_rebuild_stand(stand, version, node_model) for stand in saved["stands"])
    return {
        "ipd": stands[0].model.ipd,
        "imputations": saved["imputations"] and Counted(count=saved["imputations"]),
        "_sample": Part(codings=codings),
        "_names": tuple(codings),
        "_stands": stands,
    }


def _describe_stand(stand: Stand) -> Content:
    linear = stand.linear
    return {
        "model": describe_predicting(stand.model),
        "groves": [
            {name: np.asarray(getattr(grove.routes, name)) for name in _ROUTES} | {"leaves": grove.tables}
            for grove in stand.groves
        ],
        "linear": {"levels": linear.levels, "ranges": linear.ranges, "means": linear.means},
        "slopes": stand.slopes,
        "blend": stand.blend,
    }


def _rebuild_stand(saved: Content, version: str, node_model: NodeModel | None) -> Stand:
    model, linear = saved["model"], saved["linear"]
    of_outcome, of_effect = (
        Grove(Routes(**{name: grove[name] for name in _ROUTES}), grove["leaves"]) for grove in saved["groves"]
    )
    unsaved: Any = Part()
    return Stand(
        model=LoadedMixedModel._of(model | _NO_RESULTS, version, **rebuild_predicting(model, node_model)),
        groves=(of_outcome, of_effect),
        linear=Linear(tuple(linear["levels"]), linear["ranges"], linear["means"]),
        slopes=saved["slopes"],
        blend=saved["blend"],
        importance=unsaved,
        splits=unsaved,
        out_of_bag=unsaved,
    )
