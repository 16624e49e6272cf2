"""EconML's causal forest, run by a Python that has it: econml_effects.py DATA.npz EFFECTS.npy.

The trials enter both nuisance models as dummies. Effects are predicted for the second half of each data set.
"""

import sys

import numpy as np
from econml.dml import CausalForestDML
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestRegressor


def effects(table):
    (trial, treat, outcome), covariates, half = table[:, :3].T, table[:, 3:], len(table) // 2
    forest = CausalForestDML(
        model_y=RandomForestRegressor(100, min_samples_leaf=5, max_features=0.5, random_state=0),
        model_t=DummyClassifier(),  # The arms are randomized.
        discrete_treatment=True,
        n_estimators=300,
        n_jobs=1,
        random_state=0,
    )
    dummies = trial[:half, None] == np.unique(trial)
    forest.fit(outcome[:half], treat[:half], X=covariates[:half], W=dummies.astype(float))
    return forest.effect(covariates[half:])


if __name__ == "__main__":
    np.save(sys.argv[2], [effects(table) for table in np.load(sys.argv[1])["tables"]])
