"""The public call: from a fitted model to its full posterior."""

import dataclasses

from metamob_bayes.errors import InputError
from metamob_bayes.models.arguments import require_choice, require_number
from metamob_bayes.models.fit_check import require_fit
from metamob_bayes.models.posterior.chains import Settings
from metamob_bayes.models.posterior.mixing import mixed_posterior
from metamob_bayes.models.posterior.result import Posterior
from metamob_bayes.models.posterior.run import design_of, run_posterior
from metamob_bayes.models.prior_choice import resolve_prior
from metamob_bayes.models.result import Model
from metamob_bayes.models.tree import Tree
from metamob_bayes.numerics.batches import without_blas_threads
from metamob_bayes.priors import Prior
from metamob_bayes.priors.covariance import CovariancePrior
from metamob_bayes.priors.preset_files import as_prior
from metamob_bayes.priors.shrinkage import Horseshoe, Laplace, Shrinkage

MAX_NUMBERS = 300_000_000
"""Draws times the parameters, among them a baseline for each subgroup, trial and period."""
_INTERACTIONS = {"unshrunk": None, "laplace": Laplace(), "horseshoe": Horseshoe()}


def posterior(
    fit: Model,
    chains: int = 4,
    draws: int = 1000,
    seed: int = 0,
    *,
    prior: Prior | str | None = None,
    interactions: str | Shrinkage | None = None,
    method: str = "nuts",
    warmup: int = 500,
    target_accept: float | None = None,
    device: str | None = None,
) -> Posterior:
    """The full posterior of a mixed, effect or risk model, or of a tree's subgroups.

    Args:
        fit: The model, fitted by any method. The posterior has all its candidate terms. If it was fitted on
            imputations, the draws are a mixture of theirs.
        chains: How many chains to run.
        draws: For each chain, after warm-up.
        seed: The same seed gives the same draws.
        prior: On the heterogeneity, as in `mixed_model`. By default the fit's, or else the default one.
        interactions: "unshrunk", "laplace", "horseshoe", or a `priors.Laplace` or `priors.Horseshoe`. By
            default they are unshrunk, but Laplace's if the LASSO or boosting selected among them.
        method: "nuts", or "variational" for a quick approximation on very large data.
        warmup: Iterations for each chain, rounded up to a multiple of 250.
        target_accept: Of NUTS. By default 0.9, which is raised if any transition diverges.
        device: "cpu" or "gpu". By default, the fit's.
    """
    require_fit("posterior", fit)
    require_choice("method", method, ("nuts", "variational"))
    require_number("chains", chains, 1, 1000, whole=True)
    require_number("draws", draws, 20, whole=True)
    require_number("warmup", warmup, 1, 1_000_000, whole=True)
    require_number("seed", seed, 0, whole=True)
    if target_accept is not None:
        require_number("target_accept", target_accept, 0.5, 0.9999)
    _require_size(fit, int(chains * draws))
    settings = Settings(
        method,
        int(chains),
        int(draws),
        int(warmup),
        target_accept,
        device or fit.options["device"],
        int(seed),
    )
    resolved, shrinkage = _prior_for(fit, as_prior(prior)), _shrinkage_for(fit, interactions)
    import scipy.linalg  # noqa: F401  JAX calls SciPy's copy of BLAS, which must be loaded to be limited.

    with without_blas_threads():
        if fit.imputations is None:
            run = run_posterior(fit, resolved, shrinkage, settings)
        else:
            run = mixed_posterior(fit, len(fit.imputations), resolved, shrinkage, settings)
    return Posterior(fit, design_of(fit), run.draws, resolved, shrinkage, settings, *run[1:])


def _require_size(fit: Model, draws: int) -> None:
    specification = fit._specification
    subgroups = len(fit.root.places) if isinstance(fit, Tree) else 1
    baselines = subgroups * len(specification.trials.levels) * max(len(specification.live_periods), 1)
    if draws * (parameters := 3 * (baselines + len(design_of(fit).names))) > MAX_NUMBERS:
        raise InputError(
            f"{draws:,} draws of about {parameters:,} numbers each are past the limit of {MAX_NUMBERS:,}. "
            "Use fewer draws or chains, or a smaller model."
        )


def _prior_for(fit: Model, given: Prior | None) -> CovariancePrior | None:
    specification = fit._specification
    # With no trials named, the conditions that only a mode needs are not checked.
    prior = resolve_prior(fit.prior if given is None else given, "mpl", specification.structure, {})
    if prior is not None and not dataclasses.replace(specification, prior=prior).integrates:
        raise InputError(
            f"With {min(specification.trials_informing.values())} trials, {given or prior!r} gives no proper "
            "posterior. Pass a proper one, such as prior=priors.HalfCauchy(0.5)."
        )
    return prior


def _shrinkage_for(fit: Model, given: str | Shrinkage | None) -> Shrinkage | None:
    specification = fit._specification
    design = specification.design
    has_interactions = fit._estimates.kept[len(design.main_names) : len(design.names)].any()
    if given is None:
        return Laplace() if has_interactions and specification.structure.selection else None
    if isinstance(given, type):
        raise InputError(f"interactions= is the class {given.__name__}. Call it: {given.__name__}().")
    if not isinstance(given, Shrinkage):
        require_choice("interactions", given, _INTERACTIONS)
    shrinkage = given if isinstance(given, Shrinkage) else _INTERACTIONS[given]
    if shrinkage is not None and not has_interactions:
        raise InputError(
            f"interactions={given!r} has nothing to shrink, since the model has no interaction terms. "
            "Leave it out, or fit a model with moderators."
        )
    return shrinkage
