"""One posterior over imputations: each is sampled and checked by itself, and their draws are mixed."""

import dataclasses
from collections.abc import Sequence

import jax
import numpy as np
import pandas as pd

from metamob_bayes.engine.posterior.nuts import STRETCH
from metamob_bayes.errors import InputError
from metamob_bayes.models.posterior.chains import Settings
from metamob_bayes.models.posterior.diagnostics import IN_A_MIXTURE, faults
from metamob_bayes.models.posterior.run import Run, run_posterior
from metamob_bayes.models.result import Model
from metamob_bayes.models.risk import RiskModel
from metamob_bayes.numerics.batches import run_replicates
from metamob_bayes.priors.covariance import CovariancePrior
from metamob_bayes.priors.shrinkage import Shrinkage

_CHAINS = 2
_LONGER = 4


def share_of(version: int, versions: int) -> slice:
    """The mixed draws that come from one imputation. They are dealt in turn, so every chain has them all."""
    return slice(version, None, versions)


def mixed_posterior(
    fit: Model,
    imputations: int,
    prior: CovariancePrior | None,
    shrinkage: Shrinkage | None,
    settings: Settings,
) -> Run:
    total = settings.chains * settings.draws
    if total < imputations:
        raise InputError(
            f"{total} draws cannot stand for {imputations} imputations. Raise draws= or chains=."
        )
    each = dataclasses.replace(
        settings, chains=_CHAINS, draws=STRETCH * -(-total // (imputations * _CHAINS * STRETCH))
    )

    def one(index: int) -> Run:
        member = fit.per_imputation(index)
        if isinstance(member, RiskModel) and member.first_stage.imputations is not None:
            vars(member)["first_stage"] = member.first_stage.per_imputation(index)
        run = run_posterior(member, prior, shrinkage, each.part(index))
        if settings.method == "nuts" and faults(run.checks[0], IN_A_MIXTURE):
            run = run_posterior(
                member, prior, shrinkage, dataclasses.replace(each, draws=_LONGER * each.draws).part(index)
            )
        kept = np.linspace(
            0, len(run.draws.effects) - 1, len(range(total)[share_of(index, imputations)])
        ).astype(int)
        return run._replace(
            draws=run.draws.part(kept),
            parameters={key: values[kept] for key, values in run.parameters.items()},
            statistics={name: values[kept] for name, values in run.statistics.items()},
        )

    runs = run_replicates(one, imputations, "Sampling imputations")
    worst = None
    if settings.method == "nuts":
        tables = pd.concat([run.diagnostics for run in runs]).groupby(level=0, sort=False)
        worst = tables.agg({"r_hat": "max", "ess_bulk": "min", "ess_tail": "min"})
    return Run(
        jax.tree.map(lambda *parts: dealt(parts), *(run.draws for run in runs)),
        {key: dealt([run.parameters[key] for run in runs]) for key in runs[0].parameters},
        {name: dealt([run.statistics[name] for run in runs]) for name in runs[0].statistics},
        worst,
        tuple(run.checks[0] for run in runs),
    )


def dealt(parts: Sequence[np.ndarray]) -> np.ndarray:
    mixed = np.empty((sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype)
    for index, part in enumerate(parts):
        mixed[share_of(index, len(parts))] = part
    return mixed
