"""R squared, in one sample and over imputations."""

import numpy as np

from metamob_bayes.data import Sample
from metamob_bayes.data.columns import Floats


def explained_share(sample: Sample, predicted: Floats) -> float:
    outcome, weight = sample.outcome, sample.weight
    return float(
        1
        - weight
        @ (outcome - predicted) ** 2
        / (weight @ (outcome - np.average(outcome, weights=weight)) ** 2)
    )


def pooled_r_squared(values: Floats) -> float:
    """R is pooled on Fisher's z scale. It has no R where predictions do worse than the mean."""
    if values.min() <= 0 or values.max() >= 1 or len(values) == 1:
        return float(values.mean())
    return float(np.tanh(np.arctanh(np.sqrt(values)).mean()) ** 2)
