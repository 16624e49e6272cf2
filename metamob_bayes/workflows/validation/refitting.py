"""The general path: repeat a model's whole analysis on a resample or a fold, through `refit`."""

from typing import Any

from metamob_bayes.data import IPD
from metamob_bayes.data.columns import Floats
from metamob_bayes.data.subsets import reweighted
from metamob_bayes.errors import FitError
from metamob_bayes.models.eligibility import randomized, trials_with_both_arms
from metamob_bayes.models.selection import BY_TRIALS
from metamob_bayes.workflows.fits import AnyFit

NOT_CONVERGED = "The fit did not converge."


def refit_on(fit: AnyFit, weight: Floats, *, imputations: int | None = None, **changes: Any) -> AnyFit:
    """`weight` is over the rows of the data. With imputations, those rows alone are imputed afresh."""
    data = reweighted(fit.ipd, weight, len(fit._sample.trial))
    changes = for_few_trials(fit, data) | on_cpu(fit) | changes
    if fit.imputations is not None:
        data = fit.imputations.redo(data, m=min(imputations or len(fit.imputations), len(fit.imputations)))
    refitted = fit.refit(data, **changes)
    if not refitted.converged:
        raise FitError(NOT_CONVERGED)
    return refitted


def on_cpu(fit: AnyFit) -> dict[str, Any]:
    """A GPU is slower at one refit after another, and a cluster's workers may have none."""
    return {"device": "cpu"} if fit.options.get("device") == "gpu" else {}


def for_few_trials(fit: AnyFit, data: IPD) -> dict[str, Any]:
    """The options that drop the random terms which the trials in `data` are too few to estimate."""
    table, options = data._coded, fit.options
    trials = len(table.trial.levels)
    if trials_with_both_arms(table, randomized(table)) > 1:
        return {}
    if "model" in options:
        model = "mob" if trials == 1 or options["model"] == "mob" else "mob-ri"
        wanted = {"model": model, "test": getattr(fit, "test", options["test"])}
        wanted |= {"heterogeneity": "shared"} if model == "mob" else {}
    else:
        baseline = "stratified" if trials == 1 and options["baseline"] == "random" else options["baseline"]
        wanted = {"baseline": baseline, "effect": "common"}
    if trials == 1 and options.get("tuning") == BY_TRIALS:
        wanted["tuning"] = "bic"
    changes = {name: value for name, value in wanted.items() if options[name] != value}
    return changes | {"prior": None} if changes.keys() & {"model", "baseline", "effect"} else changes
