"""Small sets of imputations, drawn from the truth so that no imputer is needed."""

import numpy as np

from metamob_bayes.data import Imputations

ROLES = {"trial": "trial", "treatment": "treat", "outcome": "y"}


def redrawn(frame, columns, m=4, share=0.25, seed=0, **roles):
    """A share of each column's cells is, in each imputation, the cell of someone else of that trial and arm."""
    rng, frames = np.random.default_rng(seed), [frame.copy() for _ in range(m)]
    incomplete = frame.copy()
    for name in columns:
        holes = rng.random(len(frame)) < share
        incomplete[name] = frame[name].mask(holes)
        for completed in frames:
            donors = frame.groupby(["trial", "treat"])[name].transform(rng.permutation)
            completed[name] = frame[name].mask(holes, donors)
    return Imputations.from_frames(frames, incomplete=incomplete, **ROLES | roles)


def copies(frame, **roles):
    return Imputations.from_frames([frame] * 3, **ROLES | roles)
