"""Grow a metaMOB tree: find the subgroups that differ in outcome or in treatment effect, across trials."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from metamob_bayes.data import IPD, Imputations, Sample
from metamob_bayes.data.columns import as_names
from metamob_bayes.engine.rows import Rows
from metamob_bayes.errors import InputError
from metamob_bayes.families import NodeModel
from metamob_bayes.models.arguments import require_choice, require_number
from metamob_bayes.models.arrays import require_size, row_capacity
from metamob_bayes.models.candidates import TRIAL_LEVEL, trials_without, why_uninformative
from metamob_bayes.models.completed import first_sample, table_of
from metamob_bayes.models.design import Design
from metamob_bayes.models.growth import grow_pooled_tree, grow_tree
from metamob_bayes.models.selection import BY_TRIALS
from metamob_bayes.models.specification import Baseline, Specification
from metamob_bayes.models.specifying import specify
from metamob_bayes.models.terms import Column
from metamob_bayes.models.tree import Tree
from metamob_bayes.numerics.buckets import bucket
from metamob_bayes.priors import Prior
from metamob_bayes.priors.preset_files import as_prior

MODELS: dict[str, tuple[Baseline, bool]] = {
    "metamob-si": ("stratified", True),
    "metamob-ri": ("random", True),
    "mob-ri": ("random", False),
    "mob": ("common", False),
}


def metamob(
    ipd: IPD | Imputations,
    moderators: Sequence[str],
    *,
    model: str = "metamob-si",
    method: str = "mpl",
    prior: Prior | str | None = None,
    test: Literal["within-trial", "classic"] | None = None,
    split_on: str = "any",
    adjust: Sequence[str] = (),
    heterogeneity: str = "shared",
    alpha: float = 0.05,
    min_size: float = 20,
    max_depth: int | None = None,
    screened_out: int = 0,
    prune: str | None = None,
    intervals: str = "search-adjusted",
    correlated: bool = False,
    residual: str = "common",
    tuning: str | float = "bic",
    steps: int | None = None,
    step_length: float = 0.1,
    link: str | None = None,
    node_model: NodeModel | None = None,
    quadrature: int | None = None,
    device: str | None = None,
) -> Tree:
    """Grow a subgroup tree, with a mixed model for the differences between trials.

    Args:
        ipd: The data, or imputations of them, which give one tree with pooled tests and estimates.
        moderators: The columns to split on: numeric, ordered or categorical, with or without missing values.
        model: "metamob-si" (a baseline for each subgroup and trial, and a random effect), "metamob-ri"
            (random baseline and effect), "mob-ri" (random baseline) or "mob" (trials ignored).
        method: As in `mixed_model`. "lasso" and "boosting" select among `adjust`, anew in each round.
        prior: From `metamob_bayes.priors`, or a preset's name or file, as in `mixed_model`.
        test: "within-trial", or the paper's "classic". Only "mob" uses "classic" by default.
        split_on: "any" change in baseline or effect, or only a change in the treatment "effect".
        adjust: Covariates with one coefficient across subgroups. Rows that lack one are left out.
        heterogeneity: "shared" random effects, or "by-subgroup" for independent ones with variances of their own.
        alpha: The level of each node's test, over all moderators and cuts.
        min_size: The fewest people in a subgroup.
        max_depth: The most splits above a subgroup.
        screened_out: How many other candidates were looked at in these data and set aside. Tests count them.
        prune: "aic" or "bic" cuts the grown tree back to the subtree that is best by that criterion.
        intervals: "search-adjusted" allows for the search that found each subgroup, and "plain" does not.
        correlated: Whether "metamob-ri" estimates a correlation of baseline and effect.
        residual: "common", or "by-trial" for a residual variance in each trial.
        tuning: Where a path stops: "bic", "aic", or the LASSO's lambda or boosting's step.
        steps: The path's length, as in `mixed_model`.
        step_length: Of boosting.
        link: For binary and survival outcomes, "logit" (the default) or "cloglog".
        node_model: A likelihood of your own, in place of the family's.
        quadrature: Nodes for each random effect, as in `mixed_model`.
        device: "cpu" (the default) or "gpu".
    """
    moderators, adjust = as_names(moderators), as_names(adjust)
    prior = as_prior(prior)
    options = {name: value for name, value in locals().items() if name != "ipd"}
    split_test = check_tree_options(options)
    sample = first_sample(ipd, adjust, moderators)
    require_size(len(sample.trial), len(moderators))
    specification, rows = specify_tree(ipd, sample, options)
    (specification, estimates), root, found, pool = (
        grow_pooled_tree(ipd, specification, sample, split_test, options)
        if isinstance(ipd, Imputations)
        else grow_tree(specification, rows, sample, split_test, options, ipd.roles.outcome)
    )
    names = sorted(moderators)
    could_split = max_depth != 0
    return Tree(
        table_of(ipd),
        specification,
        sample,
        metamob,
        options,
        estimates,
        _pool=pool,
        root=root,
        test=split_test,
        untested={
            name: _why_untested(sample, name, split_test, specification.structure.counts_events)
            for name, tested in zip(names, found.tested, strict=False)
            if could_split and not tested
        },
        absent={
            name: lacking
            for name in names
            if np.isnan(sample.values[name]).any() and (lacking := trials_without(sample, name))
        },
        rounds=int(found.rounds),
        pruned=int(found.leaves) - len(root.places),
    )


def check_tree_options(options: Mapping[str, Any]) -> str:
    """Refuse what no data could make right, and return the test to use."""
    model = options["model"]
    require_choice("model", model, MODELS)
    test = options["test"] or ("classic" if model == "mob" else "within-trial")
    require_choice("test", test, ("within-trial", "classic"))
    check_growth_options(options)
    require_choice("heterogeneity", options["heterogeneity"], ("shared", "by-subgroup"))
    if options["heterogeneity"] == "by-subgroup" and model == "mob":
        raise InputError(
            "model='mob' has no random effects to vary by subgroup. Choose another, or leave heterogeneity= out."
        )
    if options["prune"] is not None:
        require_choice("prune", options["prune"], ("aic", "bic"))
    require_choice("intervals", options["intervals"], ("search-adjusted", "plain"))
    require_number("screened_out", options["screened_out"], 0, whole=True)
    if options["tuning"] == BY_TRIALS:
        raise InputError(
            f"tuning={BY_TRIALS!r} is not for trees, whose subgroups saw every trial. Use 'bic' or 'aic'."
        )
    if not options["moderators"]:
        raise InputError("A tree needs columns to split on. Name at least one with moderators=.")
    return test


def check_growth_options(options: Mapping[str, Any]) -> None:
    require_choice("split_on", options["split_on"], ("any", "effect"))
    require_number("alpha", options["alpha"], 0, 1)
    require_number("min_size", options["min_size"], 2)
    if options["max_depth"] is not None:
        require_number("max_depth", options["max_depth"], 0, whole=True)


def specify_tree(
    ipd: IPD | Imputations, sample: Sample, options: Mapping[str, Any], leaves: int = 1
) -> tuple[Specification, Rows]:
    trials, (baseline, random_effect) = bucket(len(sample.trials.levels), 16), MODELS[options["model"]]
    # Large data grow large trees, but every place in the table costs time for each trial.
    likely = min(row_capacity(len(sample.trial), sample.room) // 128, 1024, 32_768 // trials)
    return specify(
        ipd,
        sample,
        Design(tuple(Column(sample.codings[name]) for name in options["adjust"])),
        options,
        baseline=baseline,
        random_effect=random_effect,
        trials=trials,
        subgroups=bucket(max(likely, leaves), 32),
        without_random_terms="model='mob'",
    )


def _why_untested(sample: Sample, name: str, test: str, has_events: bool) -> str:
    reason = why_uninformative(sample, name)
    if reason and (reason != TRIAL_LEVEL or test == "within-trial"):
        return reason
    return "no cut leaves enough people of both arms on each side" + ", with and without events" * has_events
