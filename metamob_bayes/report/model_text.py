"""The printed summaries of mixed, effect, update and risk models."""

from metamob_bayes.display import summary_of
from metamob_bayes.models.mixed import MixedModel
from metamob_bayes.models.risk import SCORE, FirstStage, RiskModel
from metamob_bayes.report.formatting import count, decimals_for, paragraphs, some, span, table
from metamob_bayes.report.sections import (
    effect_cells,
    fit_notes,
    heading,
    note_lines,
    term_lines,
    variation_lines,
)


@summary_of.register
def mixed_model_summary(fit: MixedModel) -> str:
    # Only `effect_model` has this option.
    interim = fit.options.get("interim")
    kind = "Mixed" if interim is None else "Update" if interim else "Effect"
    notes = []
    if interim:
        notes.append(
            f"Measured after randomization: {some(interim)}. The treatment may have changed these values, so "
            "contrasts of the arms given them, the average effect too, are not causal effects."
        )
    return paragraphs(
        heading(fit, _title(fit, kind)),
        term_lines(fit, fit.coefficients),
        _average_lines(fit),
        variation_lines(fit),
        note_lines(fit, *notes),
    )


@summary_of.register
def first_stage_summary(fit: FirstStage) -> str:
    return paragraphs(
        heading(fit, f"Prognostic model ({fit.options['baseline']} baselines)"),
        term_lines(fit, fit.coefficients),
        variation_lines(fit),
        note_lines(fit),
    )


@summary_of.register
def risk_model_summary(fit: RiskModel) -> str:
    first = fit.first_stage
    unsettled = ["WARNING: the first stage did not converge. Do not rely on the score."] * (
        not first.converged
    )
    shared = fit_notes(fit)
    notes = [f"First stage: {note}" for note in fit_notes(first) if note not in shared]
    if not fit.options["main_effect"]:
        notes.append("The score has no main effect, so prognosis can pass for a change in the effect.")
    notes.append(
        "The second stage's intervals take the score as given. They do not allow for its estimation."
    )
    return paragraphs(
        heading(fit, _title(fit, "Risk")) + unsettled,
        [
            f"First stage, blind to the arm. Its linear predictor is {SCORE}.",
            *term_lines(first, first.coefficients),
        ],
        variation_lines(first),
        ["Second stage.", *term_lines(fit, fit.coefficients)],
        _average_lines(fit),
        _strata_lines(fit),
        variation_lines(fit),
        note_lines(fit, *notes),
    )


def _title(fit: MixedModel, kind: str) -> str:
    return f"{kind} model ({fit.options['baseline']} baselines, {fit.options['effect']} effect)"


def _average_lines(fit: MixedModel) -> list[str]:
    specification = fit._specification
    if (
        fit.ratio_name is None
        and not specification.design.moderators
        and not specification.structure.selection
    ):
        return []
    header, (row,) = effect_cells(fit, fit.average_effect.to_frame().T)
    return table(["", *header], [["Average effect", *row]])


def _strata_lines(fit: RiskModel) -> list[str]:
    strata = fit.strata()
    header, cells = effect_cells(fit, strata)
    decimals = decimals_for((strata["score_to"].max() - strata["score_from"].min()) / 10)
    rows = [
        [str(position), span(row["score_from"], row["score_to"], decimals), count(row["n"]), *effects]
        for position, (row, effects) in enumerate(zip(strata.to_dict("records"), cells, strict=True))
    ]
    return table(["Stratum", "Score", "People", *header], rows)
