"""The methods paragraph, and what is needed to repeat the analysis."""

import platform
from collections.abc import Iterator

from metamob_bayes.models.result import Model
from metamob_bayes.report.formatting import count, plural
from metamob_bayes.report.html.glossary import plain_prior
from metamob_bayes.report.html.parts import Section, Table, sentences
from metamob_bayes.report.html.words import Words
from metamob_bayes.report.posterior_text import prior_sentences
from metamob_bayes.workflows.analysis.result import STEPS, Analysis
from metamob_bayes.workflows.fits import plain_models, prior_of
from metamob_bayes.workflows.versions import version_of

_PACKAGES = ("metamob-bayes", "jax", "jaxlib", "numpyro", "numpy", "scipy", "pandas", "matplotlib")
_MODELS = {
    "gaussian": "linear",
    "binomial": "binomial",
    "poisson": "Poisson",
    "survival": "discrete-time survival",
}
_METHODS = {"lasso": "the LASSO, tuned by BIC", "boosting": "boosting, stopped by BIC"}


def methods_section(analysis: Analysis, words: Words) -> Section:
    section = Section("Methods", ())
    priors: dict[str, list[str]] = {}
    for name in ("average", "tree", "effect_model", "risk_model"):
        if (fit := getattr(analysis, name)) is not None:
            priors.setdefault(prior_of(fit) or "None", []).append(STEPS[name])
    rows = [[", ".join(names), prior] for prior, names in priors.items()]
    rows += [
        [STEPS[name], " ".join(prior_sentences(post)).removeprefix("Prior: ")]
        for name in ("posterior", "effect_posterior")
        if (post := getattr(analysis, name)) is not None
    ]
    rows = [[names, plain_prior(prior)] for names, prior in rows]
    section.add(sentences(*_estimation(analysis, words), *_checks(analysis)))
    if rows:
        section.add(
            Table("Priors. tau1 is the SD of the effect between trials", ["Step", "Prior"], rows, (0, 1))
        )
    section.add(
        Table("Settings and seed", ["Setting", "Value"], _settings(analysis), (0, 1)),
        f"Versions: Python {platform.python_version()}, {', '.join(map(_version, _PACKAGES))}.",
    )
    return section


def _estimation(analysis: Analysis, words: Words) -> Iterator[str]:
    settings, trials = analysis.settings, len(analysis.ipd._coded.trial.levels)
    yield f"Individual participant data from {plural(trials, 'trial')} were analysed in one stage, by randomized arm."
    if analysis.imputations is not None:
        yield (
            f"Missing values were imputed {len(analysis.imputations)} times by multilevel chained equations, with "
            "separate slopes in each arm, and estimates were pooled by Rubin's rules."
        )
    if (fit := analysis.average) is not None:
        adjusted = f", adjusted for {plural(len(settings.adjust), 'covariate')}" if settings.adjust else ""
        model = f"The average {words.measure} came from a {_MODELS[analysis.ipd.family]} model"
        if fit.tau1 is None:
            yield f"{model} with one common effect{adjusted}."
        else:
            yield (
                f"{model} with a baseline for each trial and a random treatment effect{adjusted}. It was fitted by "
                "maximum penalized likelihood (MPL)"
                + ", and by REML for comparison" * bool(analysis.average_reml)
                + "."
            )
    if analysis.average_common is not None:
        yield "The same model with a common effect gave the estimate for these trials alone."
    if analysis.interactions is not None:
        yield "Each covariate's interaction with the treatment was tested within trials, with Holm's adjustment."
    if (screening := analysis.screening) is not None:
        imputed = screening.forest.imputations
        yield (
            f"A random forest{f' on {len(imputed)} imputations' if imputed else ''} screened the covariates: "
            f"{len(screening.kept)} had a positive importance or a significant interaction."
        )
    if analysis.tree is not None:
        subject = "the treatment effect" if settings.split_on == "effect" else "baseline and treatment effect"
        yield (
            f"Subgroups were sought by model-based recursive partitioning (metaMOB), with within-trial tests of "
            f"{subject} at alpha = {settings.alpha:g}, corrected for all {len(analysis._plan.covariates)} covariates "
            f"and their cuts, and at least {count(settings.min_size)} people in a subgroup."
        )
    if analysis.effect_model is not None:
        method = analysis.effect_model.method
        yield (
            "An effect model with every covariate and its interaction, centred within trials, was fitted by "
            f"{_METHODS.get(method, method.upper())}."
        )
    if analysis.risk_model is not None:
        yield "A risk model let the effect vary with a prognostic score that was fitted blind to the arm."


def _checks(analysis: Analysis) -> Iterator[str]:
    for post, subject in (
        (analysis.posterior, "average effect"),
        (analysis.effect_posterior, "effect model"),
    ):
        if post is not None:
            way = "NUTS" if post.method == "posterior" else "a variational approximation"
            draws = count(len(post._average_draws))
            yield f"The posterior of the {subject} has {draws} draws by {way}{_over(post.fit)}."
    if boot := analysis.effect_bootstrap or analysis.risk_bootstrap:
        total = boot.replicates * plain_models(boot.fit)
        yield f"Performance was corrected for optimism with {plural(total, 'bootstrap resample')}{_over(boot.fit)}."
    if (held_out := analysis.held_out) is not None:
        again = f", with {plain_models(held_out.fit)} fresh imputations" * (analysis.imputations is not None)
        yield f"The effect model was refitted without each trial in turn{again}, and scored on that trial."
    if (rule := analysis.rule) is not None:
        yield (
            f"The treatment rule was evaluated with doubly robust scores, cross-fitted in {rule.folds} folds that "
            f"were dealt {plural(rule.repeats, 'time')}."
        )
    yield f"Intervals are 95%. The seed was {analysis.settings.seed}."


def _over(fit: Model) -> str:
    return "" if fit.imputations is None else f", over {len(fit.imputations)} imputations"


def _settings(analysis: Analysis) -> list[list[str]]:
    ipd = analysis.ipd
    given = vars(ipd.roles) | {
        "control": ipd.arms.control,
        "family": ipd.family,
        "event_value": ipd.event_label,
    }
    given |= {"periods": tuple(f"{end:g}" for end in ipd.period_ends) or None} | vars(analysis.settings)
    given["prior"] = given["prior"] and plain_prior(str(given["prior"]))
    return [
        [name, (", ".join(value) or "none") if isinstance(value, tuple) else str(value)]
        for name, value in given.items()
        if value is not None
    ]


def _version(package: str) -> str:
    return f"{package} {version_of(package)}"
