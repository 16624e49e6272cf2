"""The likelihood, the penalty and their sum, over one tau."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.data.columns import Floats
from metamob_bayes.engine.trials.profile import Holding, profile_point
from metamob_bayes.errors import FitError, InputError
from metamob_bayes.models.arguments import require_choice, require_number
from metamob_bayes.models.fit_check import require_fit
from metamob_bayes.models.result import Model
from metamob_bayes.numerics.batches import run_replicates
from metamob_bayes.numerics.compilation import run
from metamob_bayes.numerics.status import Status
from metamob_bayes.priors import Separate
from metamob_bayes.priors.covariance import CovariancePrior
from metamob_bayes.workflows.few_trials.settled import settle
from metamob_bayes.workflows.fits import plain_model, plain_models
from metamob_bayes.workflows.tabled import Tabled

IMPUTATIONS = 10
_DROP = 4.0
"""The grid reaches as far as it takes each curve to fall this much."""
_REACH = 0.4 * 1.5 ** np.arange(-4, 6)
"""The distances tried from a peak, in log tau."""
_LARGEST_ON_LINK = 8.0
"""Near tau = 10 a model of events is taken to be separated, and gets another criterion."""
_ZERO = 1e-4


@dataclass(frozen=True, repr=False, eq=False)
class TauProfile(Tabled):
    """The result of `tau_profile`. `table` has the columns tau, likelihood, penalty, sum and converged."""

    fit: Model
    name: str
    prior: CovariancePrior
    mpl: float
    """The estimate from the sum."""
    reml: float
    """The estimate from the likelihood alone."""


def tau_profile(fit: Model, tau: str | None = None, *, points: int = 40) -> TauProfile:
    """Trace the restricted log-likelihood, the prior's penalty and their sum over one tau.

    Args:
        fit: A model or tree with a random baseline or effect. One with no prior is shown with the default.
        tau: "tau1" or "tau0". By default the effect's, if that is random.
        points: On the grid, to which the two estimates are added.
    """
    require_fit("tau_profile", fit)
    names = [f"tau{term}" for term in fit._specification.structure.random_terms]
    if not names:
        raise InputError(
            "Nothing in this model varies at random between trials, so it has no tau. "
            "Fit it with a random effect first."
        )
    name = names[-1] if tau is None else tau
    require_choice("tau", name, ("tau0", "tau1"))
    if name not in names:
        raise InputError(f"The model has no {name}: only {names[0]} is random in it. Leave tau= out.")
    require_number("points", points, 5, 1000, whole=True)
    prior = fit.prior or Separate()
    used = range(min(plain_models(fit), IMPUTATIONS))
    curves = [_Curve(plain_model(fit, index), prior, names.index(name)) for index in used]

    def at(log_tau: float, penalized: bool) -> Floats:
        return np.mean([curve.at(log_tau, penalized) for curve in curves], axis=0)

    mpl, reml = (at(math.nan, penalized) for penalized in (True, False))
    if mpl[-1] < 1 or not np.isfinite([mpl, reml]).all():
        raise FitError(f"The search for {name} did not converge, so it has no profile. Check fit.converged.")
    peaks = [(math.log(mpl[0]), mpl[2], True)] + [(math.log(reml[0]), reml[2], False)] * bool(reml[0] > _ZERO)
    ends = [
        next((peak + step for step in side * _REACH if at(peak + step, on)[2] < top - _DROP), peak + side * 3)
        for peak, top, on in peaks
        for side in (-1, 1)
    ]
    highest = math.log(_LARGEST_ON_LINK) if fit._specification.structure.counts_events else math.inf
    grid = np.linspace(min(ends), min(max(ends), highest), int(points))
    grid = np.unique([*grid, *(peak for peak, _, _ in peaks)])
    both = run_replicates(lambda index: [at(grid[index], on) for on in (True, False)], len(grid), "Profile")
    (_, taus, total, settled), (_, _, likelihood, also_settled) = np.transpose(both, (1, 2, 0))
    table = pd.DataFrame(
        {
            "tau": taus,
            "likelihood": likelihood,
            "penalty": total - likelihood,
            "sum": total,
            "converged": settled * also_settled == 1,
        }
    )
    return TauProfile(table, fit, name, prior, float(mpl[1]), float(reml[1]) * bool(reml[0] > _ZERO))


class _Curve:
    def __init__(self, fit: Model, prior: CovariancePrior, position: int) -> None:
        structure, rows, self._subgroup, self._device = settle(fit)
        self._structure = dataclasses.replace(structure, restricted=True, quasi=False)
        self._rows = rows._replace(weight=rows.weight / fit._estimates.dispersion)
        self._prior, self._position = prior, position

    def at(self, log_tau: float, penalized: bool) -> list[Any]:
        """Tau over sigma, tau, the criterion, and whether it converged. A `log_tau` of NaN is estimated."""
        held = (np.arange(3) == self._position) & (not math.isnan(log_tau))
        holding = Holding(self._prior, penalized, held, np.nan_to_num(log_tau), self._prior.relative)
        found = run(profile_point, self._structure, holding, self._rows, self._subgroup, device=self._device)
        relative = found.relative_taus[self._position]
        return [
            relative,
            relative * found.sigma,
            found.log_likelihood + found.penalty,
            found.status == Status.OK,
        ]
