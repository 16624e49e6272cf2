"""The settings of the metaMOB paper's simulation: its Table 1, fully crossed."""

SIZES = {"n": [200, 500, 1000], "tau1": [0, 2.5, 5, 10]}
BASELINES = {"tau0": [0, 5, 10]}
METHODS = ["mob", "mob-ri", "metamob-ri", "metamob-si"]
FEW_TRIAL_METHODS = {
    f"{method.upper()}, {test}": {"method": method, "test": test}
    for test in ("classic", "within-trial")
    for method in ("reml", "mpl")
}
"""All are metaMOB-SI. The first is the paper's, and the last is the default."""
SPLITTING, OTHER = "x1", "x3"


def grids(trials=(5, 10)):
    """The paper counts 648 settings, but does not say which cells of its table it left out. These are all 792."""
    shared = SIZES | {"trials": list(trials)}
    null, a = (shared | BASELINES | {"scenario": name} for name in ("null", "a"))
    b = shared | {"scenario": "b", "tau0": 0, "tau_gamma": [2.5, 5, 10]}
    both = ["baseline", "effect"]
    return [
        null | {"correlated_effect": [None, *both]},
        a,
        a | {"correlated_effect": both, "correlated_with": [SPLITTING, OTHER]},
        b,
        b | {"correlated_effect": "effect", "correlated_with": [SPLITTING, OTHER]},
    ]
