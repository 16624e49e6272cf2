"""Simulated trials with values missing at random."""

from typing import NamedTuple

import numpy as np
import pandas as pd

COLUMNS = ["x", "z", "w"]
MISSING = 0.3


class Setting(NamedTuple):
    trials: int
    moderator: str = "continuous"  # or "binary", "skewed"
    outcome: str = "gaussian"  # or "binomial"
    whole_trial: bool = False
    size: int = 200

    @property
    def truth(self):
        """The treatment effect at x = 0, and the interaction."""
        return (0.5, 0.4) if self.outcome == "gaussian" else (0.8, 0.6)


def complete_trials(setting, random):
    """Trials differ in baseline, effect and mean of x. z and w are prognostic, and z goes with x."""
    trial = np.repeat(np.arange(setting.trials), setting.size)
    treat = np.arange(trial.size) % 2
    baseline, effect, shift = random.normal(0, [[0.5], [0.15], [0.3]], (3, setting.trials))[:, trial]
    z, w, noise = random.normal(size=(3, trial.size))
    x = shift + 0.4 * z + np.sqrt(0.84) * noise
    x = {"continuous": x, "binary": 1.0 * (x > 0.25), "skewed": np.expm1(0.6 * x) / 0.7}[setting.moderator]
    main, interaction = setting.truth
    eta = baseline + 0.4 * x + 0.4 * z + 0.3 * w + treat * (main + effect + interaction * x)
    if setting.outcome == "gaussian":
        y = eta + random.normal(size=trial.size)
    else:
        y = 1.0 * (eta - 0.7 + random.logistic(size=trial.size) > 0)
    return pd.DataFrame({"trial": trial, "treat": treat, "y": y, "x": x, "z": z, "w": w})


def with_holes(frame, setting, random):
    """30% of y and 30% of x go missing.

    y does so by z and the arm. Where y is seen, x does so by y and the arm, which biases complete cases.
    """
    sign = 2 * frame["treat"] - 1
    lacks_y = _highest(0.8 * frame["z"] + 0.3 * sign, random)
    standard = (frame["y"] - frame["y"].mean()) / frame["y"].std()
    lacks_x = _highest(np.where(lacks_y, 0, standard * (0.5 + 0.5 * sign)), random)
    if setting.whole_trial:
        lacks_x |= frame["trial"] == 0
    return frame.assign(y=frame["y"].mask(lacks_y), x=frame["x"].mask(lacks_x))


def _highest(log_odds, random):
    latent = np.asarray(log_odds) + random.logistic(size=len(log_odds))
    return latent > np.quantile(latent, 1 - MISSING)
