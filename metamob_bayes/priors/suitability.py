"""Whether a preset was made for the scale on which a model measures its effect."""

from collections.abc import Collection

from metamob_bayes.errors import InputError
from metamob_bayes.priors.base import Prior
from metamob_bayes.priors.covariance import EFFECT, CovariancePrior, Separate
from metamob_bayes.priors.source import ANY_SCALE, LOG_ODDS_RATIO, SCALE_WORDS, STANDARDIZED

_PRESET_FOR = {LOG_ODDS_RATIO: "turner-2015", STANDARDIZED: "rhodes-2015"}
_NEEDS = {
    LOG_ODDS_RATIO: "a binary or survival outcome with link='logit'",
    STANDARDIZED: "a continuous outcome",
}


def require_suitable(prior: CovariancePrior, terms: Collection[int], scale: str | None, family: str) -> None:
    """`scale` is that of the model's effect, or None if presets have no name for it."""
    placed: list[tuple[Prior, bool]] = [(prior, EFFECT in terms)]
    if isinstance(prior, Separate):
        placed += [(prior.effect if term == EFFECT else prior.baseline, term == EFFECT) for term in terms]
    for part, on_effect in placed:
        if part.source is None or part.source.effect_scale == ANY_SCALE:
            continue
        name, _, meant = part.source
        if meant != scale:
            instead = f"prior={_PRESET_FOR[scale]!r} or " if scale else ""
            raise InputError(
                f"The preset {name!r} is for {SCALE_WORDS[meant]}, which need {_NEEDS[meant]}, and this model "
                f"is fitted as {family}. Use {instead}the default prior."
            )
        if not on_effect:
            raise InputError(
                f"The preset {name!r} describes how treatment effects vary, and here it would fall on the "
                "baselines. Put it on a random effect, or use the default prior."
            )
