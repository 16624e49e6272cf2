"""What a chain works on. Rows are laid out arm by arm in two equal halves, and a cell is a trial's arm."""

from enum import IntEnum
from typing import Any, NamedTuple

from jax import Array

GRID = 48
"""The values of a between-trial SD among which one is drawn."""
HIERARCHIES = 4
"""Contrasts, levels, log variances and gains."""


class Kind(IntEnum):
    SCALE = 0
    BINARY = 1
    COUNT = 2


class Equation(NamedTuple):
    """One regression. A column of L labels takes L - 1, each for one label against the later ones."""

    kind: Any
    response: Any  # [rows]: standardized for a scale, else as observed
    weight: Any  # [rows]: zero where the response is not observed
    people: Any  # [trials, 2]: the sum of the weights
    log_bias: Any  # [trials, 2]: of the log of a variance estimated from that many people
    log_precision: Any  # [trials, 2]: of the same
    donors: Any  # observed rows, each in proportion to its weight
    holes: Any  # rows, padded with the last one
    predictors: Any  # [2, terms]: whether each is used, in the starting pass and after it
    is_outcome: Any
    term: Any  # where its values go in the design
    opens: Any  # whether it is its column's first equation
    has_rest: Any  # whether the next term marks the later labels
    lowest: Any
    highest: Any
    step: Any  # between possible values, or zero


class Problem(NamedTuple):
    design: Any  # [rows, terms], standardized, with zeros in the holes. Term 0 is kept for the response.
    centre: Any  # [terms]
    scale: Any  # [terms]
    of_outcome: Any  # [terms]
    terms: Any
    cell: Any  # [rows]: 2 * trial + arm
    people: Any  # [trials, 2]
    totals: Any  # [trials, 2, terms]: of the design
    offset: Any  # [rows]: on the scale of the outcome's equation
    evenness: Any  # [trials]: a factor on the outcome, where it is a predictor
    equations: Equation  # stacked
    count: Any


class Memory(NamedTuple):
    """What an equation keeps from one cycle to the next."""

    slopes: Any  # [terms, 2]: their mode in each arm
    intercepts: Any  # [trials, 2]: their mode, at the cell's mean predictors
    blur: Any  # [trials, 2]: the posterior variance of a linear predictor
    gain: Any  # [trials]
    variance: Any  # [trials, 2]: of residuals, or the dispersion of counts
    tau: Any  # of levels and of contrasts
    context: Any  # their contextual coefficients


class TrialNoise(NamedTuple):
    gumbel: Any  # [GRID]
    jitter: Any
    normal: Any  # [2 + trials]


class Noise(NamedTuple):
    """An equation's random numbers for one cycle. Drawing them outside keeps the program small."""

    slopes: Any  # [2 * terms]
    trials: TrialNoise  # [HIERARCHIES, ...]
    chi_square: Any
    uniform: Any  # [2, holes]


class Table(NamedTuple):
    """The design as imputed so far."""

    design: Array
    totals: Array
