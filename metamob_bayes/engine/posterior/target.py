"""What the samplers are given: a linear mixed model on cross-products, and what the true model adds to it.

A unit is a trial in one set of random effects. Units come set after set.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from jax import Array

from metamob_bayes.families import NodeModel
from metamob_bayes.priors.covariance import CovariancePrior
from metamob_bayes.priors.shrinkage import Candidates, Shrinkage

WEAK_SD = 2.5
"""Of the normal priors that keep a posterior proper, on a log or logit scale."""


@dataclass(frozen=True)
class Form:
    """The choices that shape the compiled program."""

    family: NodeModel
    random_terms: tuple[int, ...]
    correlated: bool
    stratified: bool
    sigma: Literal["conjugate", "sampled", "by-trial", "known"]
    sets: int  # of random effects and their variances: one, or one for each subgroup


class System(NamedTuple):
    """Cross-products of some coordinates and then the response, with stratified baselines integrated out."""

    cross: Array  # [1 or trials, coordinates + 1, coordinates + 1]
    trial_cross: Array  # [units, terms, coordinates + 1]: with Z
    basis: Array  # [columns, coordinates]: to the coefficients of the design's columns


class Strata(NamedTuple):
    """Given all else, a stratum's level is normal about `mean - shift @ coefficients - loading @ effects`."""

    mean: Array
    spread: Array
    shift: Array  # [strata, columns]
    loading: Array  # [strata, terms]
    unit: Array  # int32


class Likelihood(NamedTuple):
    """The rows of a model that is not Gaussian. Without stratified baselines, a unit is a stratum."""

    outcome: Array
    weight: Array
    offset: Array
    design: Array  # [rows, columns]
    cell: Array  # int32 [rows]: in a flattened [strata, arms] table
    cell_loading: Array  # [strata, arms, terms]
    predictor: Array  # where the linear model touches it
    score: Array  # and its weighted derivatives there
    information: Array
    effect_map: Array  # [subgroups, columns]: to the effects that a node model penalizes


class Hyper(NamedTuple):
    """The parameters that are not normal given the others. In the sampler, each is `centre + spread * x`."""

    heterogeneity: Array  # for each set, each log tau in units of sigma, then atanh rho
    log_sigma: Array  # none, one, or one for each trial
    shrinkage: Array
    extras: Array


class Target(NamedTuple):
    prior: CovariancePrior | None
    shrinkage: Shrinkage | None
    candidates: Candidates
    term: Array  # int32 [coordinates]: the candidate that each belongs to, or -1
    unit_prior: Array  # [coordinates]: 1 if shrunk or padded
    gram: Array  # [units, terms, terms]
    rest_basis: Array  # [columns, rest]: the directions that no variance parameter bears on
    rest_mean: Array  # [columns]
    strata: Strata
    df: Array
    trial_df: Array  # [trials]: people less strata
    trial_share: Array  # [trials]: of the people
    log_unit: Array  # where sigma is known
    centre: Hyper
    spread: Hyper  # zero for padding
    likelihood: Likelihood | None


class Draw(NamedTuple):
    coefficients: Array  # [columns]
    coordinates: Array
    random_effects: Array  # [units, terms]
    levels: Array  # [strata]
    sigma: Array
    trial_sigma: Array  # [units]
    hyper: Hyper
    scales: Array  # [candidates]


def hyper_size(target: Target) -> int:
    return sum(part.size for part in target.centre)


def noise_sizes(form: Form, target: Target) -> tuple[int, int, int, int]:
    """The standard normals behind the coordinates, the random effects, the rest and the strata."""
    units, terms, _ = target.gram.shape
    strata = target.strata.mean.size * form.stratified
    return target.term.size, units * terms * bool(form.random_terms), target.rest_basis.shape[1], strata


def position_size(form: Form, target: Target) -> int:
    """Only a model that is not Gaussian has to sample its noise."""
    return hyper_size(target) + (0 if target.likelihood is None else sum(noise_sizes(form, target)))
