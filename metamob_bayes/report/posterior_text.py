"""The printed summary of a posterior."""

import pandas as pd

from metamob_bayes.display import summary_of
from metamob_bayes.models.posterior.diagnostics import HEAVY_TAIL
from metamob_bayes.models.posterior.result import Posterior
from metamob_bayes.models.risk import SCORE, RiskModel
from metamob_bayes.models.selection import SELECTING
from metamob_bayes.models.tree import Tree
from metamob_bayes.report.formatting import (
    count,
    decimals_for,
    fixed,
    noted,
    paragraphs,
    plural,
    span,
    table,
    wrapped,
)
from metamob_bayes.report.prior_text import conflict_notes
from metamob_bayes.report.sections import dropped_notes, effect_cells, heading


@summary_of.register
def posterior_summary(post: Posterior) -> str:
    fit = post.fit
    stages = []
    if isinstance(fit, RiskModel):
        stages = [
            f"First stage, blind to the arm. Its linear predictor is {SCORE}.",
            *_parameter_lines(post.first_stage, "Term", "Mean"),
            "",
            "Second stage.",
        ]
    return paragraphs(
        heading(fit, "Posterior" if post.method == "posterior" else "Variational posterior"),
        stages + _parameter_lines(post.coefficients, "Term", "Mean"),
        _effect_lines(post),
        _parameter_lines(post.heterogeneity, "Variation", "Median"),
        wrapped(*prior_sentences(post), *_check_sentences(post)),
        noted(_notes(post)),
    )


def _parameter_lines(summary: pd.DataFrame, subject: str, centre: str) -> list[str]:
    rows = []
    for name, (estimate, spread, lower, upper) in zip(summary.index, summary.to_numpy(), strict=True):
        decimals = decimals_for(min(spread, (upper - lower) / 4))
        rows.append([name, fixed(estimate, decimals), fixed(spread, decimals), span(lower, upper, decimals)])
    return table([subject, centre, "SD", "95% interval"], rows) if rows else []


def _effect_lines(post: Posterior) -> list[str]:
    is_tree = isinstance(post.fit, Tree)
    effects = post.subgroups if is_tree else post.average_effect.to_frame().T
    header, cells = effect_cells(post.fit, effects)
    header.append(f"P(below {int(bool(post.ratio_name))})")
    for row, draws in zip(cells, post._effect_draws.values(), strict=True):
        row.append(_probability((draws < 0).mean()))
    if not is_tree:
        return table(["", *header], [["Average effect", *cells[0]]])
    rows = [
        [str(number), count(effects["n"][number]), *row, effects["rule"][number]]
        for number, row in enumerate(cells)
    ]
    return table(["Subgroup", "People", *header, "Rule"], rows, left=(0, 6))


def _probability(share: float) -> str:
    return "< 0.001" if share < 0.001 else "> 0.999" if share > 0.999 else f"{share:.3f}"


def prior_sentences(post: Posterior) -> list[str]:
    structure = post.fit._specification.structure
    sentences = []
    if post.prior is not None:
        sentences.append(f"Prior: {post.fit._in_words(post.prior, mode=False)}.")
    if post.interactions is not None:
        sentences.append(f"Interactions: {post.interactions!r}, for one SD of each moderator.")
    rest = "normal with SD 2.5, for one SD of each covariate" if structure.counts_events else "flat"
    sentences.append(f"Priors on the {'other ' * (post.interactions is not None)}coefficients: {rest}.")
    if structure.family.penalty is not None:
        sentences.append("The node model's penalty acts as a further prior on each treatment effect.")
    if (dispersion := post._draws.dispersion.mean()) > 1:
        sentences.append(f"Dispersion: {dispersion:.3g}. The log-likelihood is divided by it.")
    return sentences


def _check_sentences(post: Posterior) -> list[str]:
    settings, checks = post._settings, post.checks
    mixed = f", mixed from {len(checks)} imputations" * (len(checks) > 1)
    if post.method == "variational":
        sentences = [
            f"{settings.chains * settings.draws:,} draws of a variational fit{mixed}.",
            f"Pareto k: {checks['pareto_k'].max():.2f}. Below {HEAVY_TAIL}, the fit is close to the posterior.",
        ]
    else:
        sentences = [
            f"NUTS: {plural(settings.chains, 'chain')} of {settings.draws:,} draws{mixed}.",
            (
                f"{'In any one imputation: largest' if mixed else 'Largest'} R-hat {checks['r_hat'].max():.3f}; "
                "smallest ESS "
                f"{checks['ess_bulk'].min():,.0f} (bulk) and {checks['ess_tail'].min():,.0f} (tail); "
                f"{plural(post.divergences, 'divergence')} at target_accept = {checks['target_accept'].max():g}."
            ),
        ]
    return sentences + [f"WARNING: {fault}. Do not rely on these numbers." for fault in post._faults]


def _notes(post: Posterior) -> list[str]:
    fit, notes = post.fit, conflict_notes(post.fit, post.prior)
    notes += dropped_notes(fit)
    if fit.method in SELECTING:
        notes.append("The posterior has every candidate term, whether or not the fit selected it.")
    if isinstance(fit, RiskModel):
        notes.append("Each draw has its own score, so the intervals allow for the first stage's uncertainty.")
    if isinstance(fit, Tree) and fit.root.split is not None:
        notes.append(
            "The intervals take the subgroups as given. They do not allow for the search that found them."
        )
    if fit.options.get("interim"):
        notes.append(
            "Some covariates were measured after randomization, so contrasts of the arms are not causal effects."
        )
    return notes
