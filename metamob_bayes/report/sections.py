"""The parts that the printed summaries of all models share."""

import numpy as np
import pandas as pd

from metamob_bayes.data import LeftOut
from metamob_bayes.models.inference import between_trial_df
from metamob_bayes.models.result import Model
from metamob_bayes.models.risk import FirstStage
from metamob_bayes.models.terms import Spline
from metamob_bayes.report.formatting import (
    count,
    decimals_for,
    fixed,
    noted,
    plural,
    row_counts,
    short,
    some,
    span,
    table,
    wrapped,
)
from metamob_bayes.report.prior_text import conflict_notes
from metamob_bayes.report.selection_text import selection_lines, selection_notes


def effect_cells(fit: Model, effects: pd.DataFrame) -> tuple[list[str], list[list[str]]]:
    """A header and rows for effects, on the scales that suit the outcome."""
    rows = effects.to_dict("records")
    if fit.ratio_name is None:
        decimals = decimals_for(effects["se"].min())
        cells = [
            [fixed(row["effect"], decimals), span(row["lower"], row["upper"], decimals), fixed(row["smd"], 2)]
            for row in rows
        ]
        return ["Effect", "95% interval", "Cohen's d"], cells
    is_rate = fit.ratio_name == "rate ratio"
    scale, decimals = (1, decimals_for(effects["control"].mean() / 10)) if is_rate else (100, 1)
    noun = "Rates" if is_rate else "Risks, %"
    cells = [
        [
            f"{short(row['ratio'])} ({short(row['ratio_lower'])} to {short(row['ratio_upper'])})",
            f"{fixed(scale * row['control'], decimals)} -> {fixed(scale * row['treated'], decimals)}",
            (
                f"{fixed(scale * row['difference'], decimals)} "
                f"({span(scale * row['difference_lower'], scale * row['difference_upper'], decimals)})"
            ),
        ]
        for row in rows
    ]
    return [f"{fit.ratio_name.capitalize()} (95%)", noun, "Difference (95%)"], cells


def heading(fit: Model, title: str) -> list[str]:
    roles, arms, left_out = fit.ipd.roles, fit.ipd.arms, fit.left_out
    lines = [
        f"{title} of {roles.response}",
        "Fitted blind to the arm."
        if isinstance(fit, FirstStage)
        else f"Effects compare {roles.treatment} = {arms.treated} with the control, {arms.control}.",
        *_scale_lines(fit),
        f"{count(fit.n)} people in {plural(len(fit._specification.trials.levels), 'trial')} ({roles.trial}). "
        + ("No rows left out." if not left_out.total else f"{plural(left_out.total, 'row')} left out."),
    ]
    if left_out.total:
        lines += [
            f"Left out for want of: {row_counts(left_out.by_column)}.",
            f"Left out by trial: {row_counts(left_out.by_trial)}.",
        ]
    if fit._pool:
        lines.append(_pooling_line(fit, len(fit._pool.members)))
    if not fit.converged:
        lines.append(
            f"WARNING: the fit did not converge{fit._where_unconverged}. Do not rely on these numbers."
        )
    return wrapped(*lines)


def _pooling_line(fit: Model, imputations: int) -> str:
    roles, sample = fit.ipd.roles, fit._sample
    names = [name for name in (roles.outcome, roles.event, *sample.codings) if name]
    holes = fit.ipd._coded.frame[names][sample.kept].isna().sum()
    left = {name: np.isnan(values).sum() for name, values in sample.values.items()}
    filled = [f"{name} {number:,}" for name, number in holes.items() if number > left.get(str(name), 0)]
    return f"Pooled over {imputations} imputations. Imputed values: {some(filled) or 'none'}."


def _scale_lines(fit: Model) -> list[str]:
    roles, family = fit.ipd.roles, fit._specification.structure.family
    if fit._family is None:
        return [f"Node model: {family.name}."]
    if fit.ratio_name is None:
        return []
    if fit.ipd.family == "poisson":
        subject = f"Rates are {f'per unit of {roles.exposure}' if roles.exposure else 'per person'}"
    else:
        subject = f"Risks are of {roles.response} = {fit.ipd.event_label}"
        subject += "" if fit.horizon is None else f" by time {fit.horizon:g}"
    arms = "" if isinstance(fit, FirstStage) else ", without -> with treatment"
    return [f"{subject}{arms}. Coefficients and tau are log {fit.ratio_name}s."]


def term_lines(fit: Model, coefficients: pd.DataFrame) -> list[str]:
    """The coefficients, how they were selected, and how their columns were built."""
    design = fit._specification.design
    built = [
        f"{term.coding.name} is a restricted cubic spline, with knots at "
        f"{', '.join(f'{knot:.6g}' for knot in term.knots)}."
        for term in design.main
        if isinstance(term, Spline)
    ]
    if design.trial_means is not None and design.names:
        built.append("Each column is centred in its trial, so differences between trials inform no slope.")
    selects = fit._specification.structure.selection
    return (
        selection_lines(fit, coefficients) if selects else _coefficient_lines(fit, coefficients)
    ) + wrapped(*built)


def _coefficient_lines(fit: Model, coefficients: pd.DataFrame) -> list[str]:
    rows = []
    for name, values in zip(coefficients.index, coefficients.to_numpy(), strict=True):
        estimate, se, lower, upper = (fixed(value, decimals_for(values[1])) for value in values)
        rows.append([name, estimate, se, f"{lower} to {upper}"])
    header = ["Term", "Estimate", "SE", "95% interval"]
    if fit._pool:
        header.append("Missing information")
        rows = [[*row, f"{share:.0%}"] for row, share in zip(rows, fit.pooling["fmi"], strict=True)]
    return table(header, rows) if rows else []


def variation_lines(fit: Model) -> list[str]:
    specification = fit._specification
    structure = specification.structure
    named = {"tau1 (effect)": fit.tau1, "tau0 (baseline)": fit.tau0, "rho": fit.rho}
    spreads = [f"{name} = {value:.3g}" for name, value in named.items() if value is not None]
    averaged = ", averaged over the subgroups' own" * (fit._estimates.by_subgroup is not None)
    lines = [f"Between trials{averaged}: {', '.join(spreads)}."] * bool(spreads)
    if structure.linear:
        lines.append(
            f"Residual SD: {fit.sigma:.3g}{' (each trial has its own)' * structure.residual_by_trial}."
        )
    elif fit.sigma is not None:
        allowing = "" if structure.selection else " The standard errors allow for it."
        lines.append(f"Dispersion: {fit.sigma**2:.3g}.{allowing}")
    if fit.parameters:
        lines.append(
            "Node model: "
            + ", ".join(f"{name} = {value:.3g}" for name, value in fit.parameters.items())
            + "."
        )
    lines.append(f"Fitted by {_method(fit)}.")
    if not structure.quasi and (structure.linear or fit.sigma is None):
        restricted = structure.restricted and not _is_shrunk(fit)
        lines[-1] += f" {'Restricted log' if restricted else 'Log'}-likelihood: {fit.loglik:.2f}"
        lines[-1] += " (mean over imputations)." if fit._pool else "."
    if fit.prior is not None:
        lines.append(f"Prior: {fit._in_words(fit.prior)}.")
    if structure.selection and isinstance(fit, FirstStage):
        return wrapped(*lines)  # It has no interval to explain.
    if specification.integrates:
        wider = "" if structure.selection else ", so they are wider than the standard errors imply"
        lines.append(f"Intervals integrate over tau{wider}.")
    elif averaged:
        lines.append("Intervals use t, with one df fewer than the subgroup has trials.")
    elif structure.random_terms:
        df = between_trial_df(fit._specification, fit._estimates, structure.random_terms[-1])
        reason = "With so few trials this prior has no proper posterior. " * (fit.prior is not None)
        lines.append(
            f"{reason}Intervals use t with {'at most ' * bool(fit._pool)}{df} df for what varies between trials."
        )
    return wrapped(*lines)


def _is_shrunk(fit: Model) -> bool:
    return bool(fit._specification.structure.selection) and not fit.options.get("refit_selected")


def _method(fit: Model) -> str:
    # Not `fit.method`, which for a risk model is the first stage's.
    structure, method = fit._specification.structure, fit._specification.method
    if _is_shrunk(fit):
        return "the LASSO" if method == "lasso" else "boosting"
    method = "MPL" if structure.selection else method.upper()
    if structure.quasi or structure.linear:
        return method if structure.random_terms or structure.quasi else "least squares"
    if not structure.random_terms:
        return "maximum likelihood"
    integration = (
        "Laplace's approximation"
        if structure.nodes == 1
        else f"adaptive quadrature ({structure.nodes} nodes)"
    )
    return f"{method}, with {integration}"


def note_lines(fit: Model, *more: str) -> list[str]:
    return noted((*_data_warnings(fit), *fit_notes(fit), *more))


def fit_notes(fit: Model) -> list[str]:
    notes = [
        f"{name} is estimated as 0, so the fit ignores that variation between trials. With few trials that "
        "is weak evidence that they agree; method='mpl' keeps it above 0."
        for name, tau in (("tau0", fit.tau0), ("tau1", fit.tau1))
        if tau == 0
    ]
    if fit.rho is not None and abs(fit.rho) > 1 - 1e-6:
        notes.append(
            "rho is at the edge of its range: there are too few trials to estimate it without a prior."
        )
    if fit.separated:
        notes.append(
            "Some estimate would be infinite, as when an arm or a level has no events. Firth's penalty was "
            "applied, which adds about half an event there."
        )
    informative = fit._estimates.cells.informative_weight.sum((0, 2, 3)) > 0
    if idle := [
        name
        for name, informs in zip(fit._specification.trials.levels, informative, strict=False)
        if not informs
    ]:
        place = " each subgroup of" * (fit._specification.structure.subgroups > 1)
        subject = "the covariates" if isinstance(fit, FirstStage) else "the effect"
        notes.append(
            f"No events, or only events, in{place}: {some(idle)}. Such a trial says nothing of {subject}. "
            "Its baseline is kept finite by one added person with the average outcome."
        )
    return notes + dropped_notes(fit) + conflict_notes(fit) + selection_notes(fit)


def _data_warnings(fit: Model) -> list[str]:
    """The audit's findings that would mislead this fit."""
    kinds = {"missing-code", "scale", "merged-labels"} | (
        {"outcome-sd"} if fit.options["residual"] == "common" else set()
    )
    flags = fit.ipd.audit(list(fit._sample.codings)).flags
    return [f"Check the data. {flag.message}" for flag in flags if flag.kind in kinds]


def left_out_lines(left_out: LeftOut) -> list[str]:
    """In brief, for the results that have no `heading`."""
    line = f"{plural(left_out.total, 'row')} left out, for want of: {row_counts(left_out.by_column)}."
    return [line] * bool(left_out.total)


def dropped_notes(fit: Model) -> list[str]:
    note = f"Dropped as constant or collinear with the trials or earlier terms: {', '.join(fit.dropped)}."
    return [note] * bool(fit.dropped)
