"""The prior that a model gets, and the refusal of one that it cannot use."""

from metamob_bayes.engine.rows import Structure
from metamob_bayes.errors import InputError
from metamob_bayes.families import LOGIT
from metamob_bayes.models.selection import SELECTING
from metamob_bayes.priors import Prior, Separate
from metamob_bayes.priors.covariance import CovariancePrior
from metamob_bayes.priors.shrinkage import Shrinkage
from metamob_bayes.priors.source import LOG_ODDS_RATIO, STANDARDIZED
from metamob_bayes.priors.spread import SpreadPrior
from metamob_bayes.priors.suitability import require_suitable


def resolve_prior(
    prior: Prior | None, method: str, structure: Structure, informing: dict[int, int]
) -> CovariancePrior | None:
    if isinstance(prior, Shrinkage):
        raise InputError(
            f"prior= is for the heterogeneity between trials. Pass {prior!r} to posterior as interactions=."
        )
    if prior is not None and not isinstance(prior, SpreadPrior | CovariancePrior):
        raise InputError(
            f"prior={prior!r} is not a prior. Use one from metamob_bayes.priors, such as HalfCauchy(0.5), "
            "or a preset's name."
        )
    penalized = method == "mpl" or method in SELECTING
    if prior is not None and not penalized:
        raise InputError(f"method={method!r} uses no prior. Leave prior= out, or use method='mpl'.")
    if prior is not None and not structure.random_terms:
        raise InputError(
            "Nothing in this model varies at random between trials, so it takes no prior. Leave prior= out."
        )
    if not penalized or not structure.random_terms:
        return None
    if isinstance(prior, SpreadPrior):
        resolved: CovariancePrior = (
            Separate(effect=prior) if structure.random_effect else Separate(baseline=prior)
        )
    else:
        resolved = prior or Separate()
    scale = STANDARDIZED if structure.linear else LOG_ODDS_RATIO if structure.family is LOGIT else None
    require_suitable(resolved, structure.random_terms, scale, structure.family.name)
    for term, trials in informing.items():
        tails = resolved.tails(term, structure.correlated)
        if tails.penalty_slope >= trials - 1:
            raise InputError(
                f"With {trials} trials, {prior!r} leaves the penalized likelihood with no maximum: it rises with "
                f"tau{term} at least as fast as the likelihood falls. Use the default prior, or give this one "
                "a positive rate or a finite scale."
            )
        if not tails.avoids_zero:
            raise InputError(
                f"{prior!r} does not keep tau{term} away from zero, which MPL needs. Use the default prior, "
                "raise this one's shape or df, or use method='reml'."
            )
    return resolved
