"""The same analysis under several priors."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from metamob_bayes.errors import InputError, MetamobError
from metamob_bayes.families import LOGIT
from metamob_bayes.models.fit_check import require_fit
from metamob_bayes.models.result import Model
from metamob_bayes.models.selection import SELECTING
from metamob_bayes.numerics.batches import run_replicates
from metamob_bayes.priors import HalfCauchy, HalfNormal, Prior, Separate, load
from metamob_bayes.priors.preset_files import as_prior
from metamob_bayes.priors.spread import SpreadPrior
from metamob_bayes.workflows.few_trials.comparison import Comparison, differences, side_by_side

AS_FITTED, REML = "as fitted", "reml"
Priors = Mapping[str, Prior | str] | Iterable[Prior | str] | Prior | str


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity(Comparison):
    """The result of `prior_sensitivity`."""

    _refused: dict[str, str]

    @property
    def refused(self) -> dict[str, str]:
        """The priors that these data cannot take, each with the reason."""
        return dict(self._refused)


def prior_sensitivity(fit: Model, priors: Priors | None = None) -> Sensitivity:
    """Repeat a fit under other priors, and by REML. A tree is grown anew each time.

    Args:
        fit: A model or tree with a random baseline or effect.
        priors: Priors or names of presets, in a list or by label in a dict. By default, weakly informative ones
            of several widths, the empirical preset for the outcome's scale, Chung's and the inverse-Wishart, less
            the fit's own.
    """
    require_fit("prior_sensitivity", fit)
    if not fit._specification.structure.random_terms:
        raise InputError(
            "Nothing in this model varies at random between trials, so no prior bears on it. "
            "Fit it with a random effect first."
        )
    method = fit.method if fit.method in SELECTING else "mpl"
    changes: dict[str, dict[str, Any]] = {
        name: {"method": method, "prior": _beside_the_rest(prior, fit)}
        for name, prior in _labelled(_defaults(fit, method) if priors is None else priors).items()
    } | {REML: {"method": "reml", "prior": None}}

    def attempt(index: int) -> Model | str:
        try:
            return fit.refit(**list(changes.values())[index])
        except MetamobError as error:
            return str(error)

    tried = dict(zip(changes, run_replicates(attempt, len(changes), "Priors"), strict=True))
    fits = {AS_FITTED: fit} | {name: found for name, found in tried.items() if isinstance(found, Model)}
    notes = differences(fits)
    if method in SELECTING and REML in fits:
        notes += (f"REML selects nothing: its row is for the model with every term, and not the {method}'s.",)
    refused = {name: found for name, found in tried.items() if isinstance(found, str)}
    return Sensitivity(side_by_side(fits), fits, notes, refused)


def _defaults(fit: Model, method: str) -> list[Prior]:
    structure = fit._specification.structure
    empirical = ["rhodes-2015"] * structure.linear + ["turner-2015"] * (structure.family is LOGIT)
    presets = map(load, [*empirical * structure.random_effect, "chung-2013", "inverse-wishart"])
    priors = [HalfCauchy(0.25), HalfCauchy(0.5), HalfCauchy(1.0), HalfNormal(0.5), *presets]
    fitted: Prior | None = fit.prior if fit.method == method else None
    if isinstance(fitted, Separate):
        fitted = fitted.effect if structure.random_effect else fitted.baseline
    return [prior for prior in priors if prior != fitted]


def _labelled(priors: Priors) -> dict[str, Prior]:
    given: list[tuple[Any, Any]]
    if isinstance(priors, Mapping):
        given = list(priors.items())
    else:
        several = isinstance(priors, Iterable) and not isinstance(priors, str)
        given = [(None, prior) for prior in (priors if several else [priors])]  # type: ignore[union-attr]
    if not given:
        raise InputError("priors= is empty. Name at least one prior, or leave it out for the default set.")
    labelled: dict[str, Prior] = {}
    for label, entry in given:
        prior = as_prior(entry)
        if not isinstance(prior, Prior):
            raise InputError(
                f"priors= holds {entry!r}, which is not a prior. Use one from metamob_bayes.priors, or a "
                "preset's name."
            )
        name = stem = _label(prior) if label is None else str(label)
        repeats = 1
        while name in (*labelled, AS_FITTED, REML):
            repeats += 1
            name = f"{stem} ({repeats})"
        labelled[name] = prior
    return labelled


def _label(prior: Prior) -> str:
    if prior.source is not None:
        return prior.source.name
    return prior._call() if isinstance(prior, SpreadPrior) else type(prior).__name__


def _beside_the_rest(prior: Prior, fit: Model) -> Prior:
    """A prior on the effect's tau leaves the fit's own on the baseline and the correlation."""
    both = len(fit._specification.structure.random_terms) == 2
    if both and isinstance(prior, SpreadPrior) and isinstance(fit.prior, Separate):
        return dataclasses.replace(fit.prior, effect=prior)
    return prior
