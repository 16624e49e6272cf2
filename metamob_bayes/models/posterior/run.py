"""The posterior of one fit to one complete data set, with its parameters by name."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from metamob_bayes.data.columns import Floats
from metamob_bayes.engine.posterior.nuts import MAX_DEPTH
from metamob_bayes.engine.posterior.target import Draw
from metamob_bayes.errors import FitError
from metamob_bayes.models.design import Design
from metamob_bayes.models.posterior.chains import Sampled, Settings, sample
from metamob_bayes.models.posterior.diagnostics import chain_diagnostics, pareto_k
from metamob_bayes.models.posterior.draws import Draws, on_user_scale, variation_of
from metamob_bayes.models.posterior.problem import pose
from metamob_bayes.models.posterior.regression import Layout, along_scores, standardized
from metamob_bayes.models.posterior.working_model import working_model
from metamob_bayes.models.result import Model
from metamob_bayes.models.risk import SCORE, RiskModel
from metamob_bayes.models.tree import Tree
from metamob_bayes.numerics.batches import stream
from metamob_bayes.priors.covariance import CovariancePrior, Separate
from metamob_bayes.priors.shrinkage import Shrinkage

Parameters = dict[tuple[str, str | int | None], Floats]
"""Draws by variable, and by label if the variable has several."""


class Run(NamedTuple):
    draws: Draws
    parameters: Parameters
    statistics: dict[str, Floats]  # of NUTS, by draw
    diagnostics: pd.DataFrame | None  # of NUTS, by parameter
    checks: tuple[dict[str, float], ...]  # the worst figures, of each imputation if there are several


def design_of(fit: Model) -> Design:
    """The design that draws of slopes belong to. A risk model is spelt out, since its score changes by draw."""
    if not isinstance(fit, RiskModel):
        return fit._specification.design
    terms = fit.first_stage._specification.design.main
    return (
        Design(terms, terms).within_trials(fit._sample)
        if fit.options["within_trial"]
        else Design(terms, terms)
    )


def run_posterior(
    fit: Model, prior: CovariancePrior | None, shrinkage: Shrinkage | None, settings: Settings
) -> Run:
    if isinstance(fit, RiskModel):
        draws, parameters, stages = _risk_model(fit, prior, shrinkage, settings)
    else:
        draws, sampled = _plain_model(fit, prior, shrinkage, settings)
        parameters, stages = _named(fit, draws, sampled.draws, _slopes(fit, draws), shrinkage), [sampled]
    if not all(np.isfinite(values).all() for values in parameters.values()):
        raise FitError(
            f"The posterior of {fit.ipd.roles.outcome!r} has draws that are not finite. Look for extreme values "
            "with ipd.audit(), or use a prior on tau with a shorter tail, such as HalfNormal."
        )
    if stages[-1].statistics is None:
        shapes = [pareto_k(stage.log_ratios) for stage in stages if stage.log_ratios is not None]
        return Run(draws, parameters, {}, None, ({"pareto_k": max(shapes)},))
    statistics = {name: np.asarray(values) for name, values in stages[-1].statistics._asdict().items()}
    statistics["diverging"] = np.any(
        [stage.statistics.diverging for stage in stages if stage.statistics], axis=0
    )
    table = chain_diagnostics({label_of(key): values for key, values in parameters.items()}, settings.chains)
    checks = {
        "r_hat": table["r_hat"].max(skipna=False),
        "ess_bulk": table["ess_bulk"].min(),
        "ess_tail": table["ess_tail"].min(),
        "divergences": statistics["diverging"].sum(),
        "at_max_depth": (statistics["n_steps"] >= 2**MAX_DEPTH - 1).sum(),
        "target_accept": max(stage.target_accept or 0 for stage in stages),
    }
    return Run(draws, parameters, statistics, table, (checks,))


def label_of(key: tuple[str, str | int | None]) -> str:
    return key[0] if key[1] is None else f"{key[0]}[{key[1]}]"


def _plain_model(
    fit: Model, prior: CovariancePrior | None, shrinkage: Shrinkage | None, settings: Settings
) -> tuple[Draws, Sampled]:
    layout = Layout.of(fit, design_of(fit))
    working = working_model(fit, layout, settings.device)
    sampled = sample(
        pose(fit, layout, working, standardized(fit, layout), prior, shrinkage, narrow=True), settings.part(0)
    )
    random = stream(settings.seed, *settings.key, 1)
    return on_user_scale(fit._specification.structure, layout, working, sampled.draws, random), sampled


def _risk_model(
    fit: RiskModel, prior: CovariancePrior | None, shrinkage: Shrinkage | None, settings: Settings
) -> tuple[Draws, Parameters, list[Sampled]]:
    """Each draw of the first stage gets one of the second, which does not feed back: the score stays blind."""
    first = fit.first_stage
    score, first_sampled = _plain_model(
        first, Separate() if first._specification.structure.random_terms else None, None, settings.part(2)
    )
    layout, main_effect = Layout.of(fit, design_of(fit)), bool(fit.options["main_effect"])
    working = working_model(fit, layout, settings.device)
    coordinates, spread = along_scores(fit, layout, score.slopes, main_effect)
    sampled = sample(
        pose(fit, layout, working, coordinates, prior, shrinkage, narrow=False), settings.part(0)
    )
    draws = on_user_scale(
        fit._specification.structure, layout, working, sampled.draws, stream(settings.seed, *settings.key, 1)
    )

    last, origin = coordinates.basis.shape[2] - 1, score.baselines[:, 0].mean(1)
    before, interaction = np.asarray(sampled.draws.coordinates)[:, [last - 1, last]].T / spread
    main = (before - layout.treated * interaction) * main_effect
    of_score = {
        "intercept": draws.baselines[:, 0, 0] - main * origin,
        "treatment": draws.effects[:, 0] - interaction * origin,
        SCORE: main,
        f"treatment:{SCORE}": interaction,
    }
    terms = {name: of_score[name] for name in [*fit._leading_terms, *fit._specification.design.names]}
    parameters = _named(fit, draws, sampled.draws, terms, shrinkage)
    parameters |= {("first_stage", name): values for name, values in _slopes(first, score).items()}
    return draws, parameters, [first_sampled, sampled]


def _slopes(fit: Model, draws: Draws) -> dict[str, Floats]:
    """The rows of the fit's own table of coefficients."""
    leading = {"intercept": draws.baselines[:, 0, 0], "treatment": draws.effects[:, 0]}
    names = fit._specification.design.names
    return {name: leading[name] for name in getattr(fit, "_leading_terms", ())} | {
        name: values
        for name, values, kept in zip(names, draws.slopes.T, fit._estimates.kept, strict=False)
        if kept
    }


def _named(
    fit: Model, draws: Draws, found: Draw, terms: dict[str, Floats], shrinkage: Shrinkage | None
) -> Parameters:
    structure, trials = fit._specification.structure, fit._specification.trials.levels
    named: Parameters = {("coefficient", name): values for name, values in terms.items()}
    if isinstance(fit, Tree):
        named |= {("effect", number): draws.effects[:, place] for number, place in enumerate(fit.root.places)}
        if fit.ipd.family != "survival":
            named |= {
                ("baseline", number): draws.baselines[:, place, 0]
                for number, place in enumerate(fit.root.places)
            }
    else:
        named["average_effect", None] = draws.average_effects[:, 0]
    shared = fit._estimates.by_subgroup is None
    for name, values in variation_of(structure, found).items():
        if isinstance(fit, Tree) and not shared:
            named |= {(name, number): values[:, place] for number, place in enumerate(fit.root.places)}
        else:
            named[name, None] = values[:, 0]
    if structure.linear:
        named["sigma", None] = np.asarray(found.sigma)
    if structure.residual_by_trial:
        named |= {
            ("trial_sigma", trial): values for trial, values in zip(trials, draws.trial_sigma.T, strict=True)
        }
    if structure.random_effect and shared:
        named |= {
            ("trial_departure", trial): values
            for trial, values in zip(trials, draws.trial_effects[:, 0].T, strict=True)
        }
    named |= {
        ("parameter", name): values
        for name, values in zip(structure.family.parameters, draws.extras.T, strict=True)
    }
    if shrinkage is not None:
        named["shrinkage", None] = np.exp(found.hyper.shrinkage[:, 0])
    return named
