"""Our fits as the benchmarks run them: from a frame, through the checks, to estimates and errors."""

import metamob_bayes as mb
from benchmarks.datasets import covariate_names


def grow_tree(frame, roles=None, **options):
    return mb.metamob(_ipd(frame, roles), moderators=covariate_names(frame), **options)


def fit_mixed(frame, roles=None, **options):
    return mb.mixed_model(_ipd(frame, roles), **options)


def fit_effects(frame, roles=None, **options):
    return mb.effect_model(_ipd(frame, roles), covariate_names(frame), **options)


def _ipd(frame, roles):
    return mb.IPD(frame, trial="trial", treatment="treat", outcome="y", **(roles or {}))
