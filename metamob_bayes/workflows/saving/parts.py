"""Codings, terms, a tree's nodes and the model of the covariates, to and from a file's content.

Every name in a file is spelled out here, so that renaming something in the library does not change the format.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from metamob_bayes.data import Coding
from metamob_bayes.models.design import Design, Score
from metamob_bayes.models.filling import CovariateModel, _Variable
from metamob_bayes.models.nodes import Condition, Node, Split, Wording
from metamob_bayes.models.terms import Column, Spline, Term
from metamob_bayes.workflows.saving.archive import Content


def describe_coding(coding: Coding) -> Content:
    return {"name": coding.name, "kind": coding.kind, "levels": coding.levels}


def rebuild_coding(saved: Content) -> Coding:
    return Coding(saved["name"], saved["kind"], tuple(saved["levels"]))


def describe_design(design: Design) -> Content:
    return {
        "main": list(map(_describe_term, design.main)),
        "moderators": list(map(_describe_term, design.moderators)),
        "trial_means": design.trial_means,
    }


def rebuild_design(saved: Content) -> Design:
    main, moderators = (tuple(map(_rebuild_term, saved[part])) for part in ("main", "moderators"))
    return Design(main, moderators, saved["trial_means"])


def _describe_term(term: Term) -> Content:
    match term:
        case Score():
            score = {
                "terms": describe_design(term.design),
                "intercept": term.intercept,
                "slopes": term.slopes,
            }
            return {"type": "score", "name": term.name} | score
        case Spline():
            return {"type": "spline", "column": describe_coding(term.coding), "knots": term.knots}
        case Column():
            return {"type": "column", "column": describe_coding(term.coding)}
    raise NotImplementedError(f"The format has no term of type {type(term).__name__}.")


def _rebuild_term(saved: Content) -> Term:
    match saved["type"]:
        case "score":
            return Score(saved["name"], rebuild_design(saved["terms"]), saved["intercept"], saved["slopes"])
        case "spline":
            return Spline(rebuild_coding(saved["column"]), tuple(saved["knots"]))
        case "column":
            return Column(rebuild_coding(saved["column"]))
    raise ValueError(f"{saved['type']!r} is no type of term")


def describe_nodes(root: Node) -> list[Content]:
    """Depth first, left first. Leaves are numbered from left to right, as in `subgroups`."""
    return [
        _describe_split(node.split) if node.split else {"subgroup": root.places.index(node.places[0])}
        for node in root.walk()
    ]


def rebuild_node(saved: Iterator[Content], depth: int, conditions: Mapping[str, Condition]) -> Node:
    """The next node, with all those below it."""
    entry = next(saved)
    if "subgroup" in entry:
        return Node((entry["subgroup"],), depth, conditions)
    split = _rebuild_split(entry)
    name = split.coding.name
    condition = conditions.get(name) or Condition(split.coding, split.coding.levels)
    left = rebuild_node(saved, depth + 1, {**conditions, name: condition.narrowed(split, True)})
    right = rebuild_node(saved, depth + 1, {**conditions, name: condition.narrowed(split, False)})
    return Node(left.places + right.places, depth, conditions, split, (left, right))


def _describe_split(split: Split) -> Content:
    return {
        "column": describe_coding(split.coding),
        "cut": split.cut,
        "cut_text": split.wording.cut,
        "only_value_above": split.wording.only_above,
        "left_levels": split.left_levels,
        "missing_left": split.missing_left,
        "missing_seen": split.missing_seen,
        "statistic": split.statistic,
        "log_p": split.log_p,
        "pruning_margin": split.margin,
    }


def _rebuild_split(saved: Content) -> Split:
    levels: Any = saved["left_levels"]
    return Split(
        coding=rebuild_coding(saved["column"]),
        cut=saved["cut"],
        wording=Wording(saved["cut_text"], saved["only_value_above"]),
        left_levels=None if levels is None else tuple(levels),
        missing_left=saved["missing_left"],
        missing_seen=saved["missing_seen"],
        statistic=saved["statistic"],
        log_p=saved["log_p"],
        margin=saved["pruning_margin"],
    )


def describe_filling(model: CovariateModel) -> Content:
    return {
        "variables": [
            {"name": variable.name, "categories": variable.categories, "grid": variable.grid}
            for variable in model.variables
        ],
        "mean": model.mean,
        "scale": model.scale,
        "correlation": model.correlation,
        "trial_means": model.trial_means,
        "within_trial": model.within_trial,
        "shapes": model.shapes,
    }


def rebuild_filling(saved: Content) -> CovariateModel:
    return CovariateModel(
        variables=tuple(_Variable(one["name"], one["categories"], one["grid"]) for one in saved["variables"]),
        mean=saved["mean"],
        scale=saved["scale"],
        correlation=saved["correlation"],
        trial_means=saved["trial_means"],
        within_trial=saved["within_trial"],
        shapes=saved["shapes"],
    )
