"""The printed summaries of validation and of treatment rules."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from metamob_bayes.display import summary_of
from metamob_bayes.models.arguments import BENEFIT_SIGNS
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
from metamob_bayes.workflows.fits import plain_models
from metamob_bayes.workflows.validation.cross_fitting import FOLD_IMPUTATIONS
from metamob_bayes.workflows.validation.optimism import Bootstrap
from metamob_bayes.workflows.validation.performance import Performance
from metamob_bayes.workflows.validation.results import Result, scale_of
from metamob_bayes.workflows.validation.rules import TreatmentRule
from metamob_bayes.workflows.validation.transport import LeaveOneTrialOut

LABELS = {
    "r2": "R-squared",
    "rmse": "RMSE",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
    "c_statistic": "C-statistic",
    "brier": "Brier score",
    "deviance": "Mean deviance",
    "benefit_slope": "Benefit slope",
    "benefit_intercept": "Benefit intercept",
    "benefit_qini": "Benefit Qini",
    "share_treated": "Share treated",
    "effect_recommended": "Effect, recommended",
    "effect_not_recommended": "Effect, not recommended",
    "gap": "Gap",
    "gap_within_trials": "Gap within trials",
    "overall_benefit": "Overall benefit",
    "treat_all": "Treating everyone",
    "overall_less_treat_all": "Overall less everyone",
}
_IDEALS = "Slopes are ideally 1 and intercepts 0. Qini is 0 if the model cannot tell who benefits more."


@summary_of.register
def performance_summary(result: Performance) -> str:
    rows = [
        [
            LABELS[name],
            _number(row["estimate"], _decimals(row)),
            _span(row["lower"], row["upper"], _decimals(row)),
        ]
        for name, row in _rows(result.performance)
    ]
    trials = result.by_trial
    scope = f"{count(result.n)} people in {plural(len(trials), 'trial')}. Intervals take the model as given."
    if not result.external:
        scope += " These people were fitted, so it looks better than it is: see bootstrap."
    several = result.external and len(trials) > 1
    return paragraphs(
        _heading(result, "External validation" if result.external else "Apparent performance", scope),
        table(["Measure", "Estimate", "95% interval"], rows) + _ideals(result),
        _trial_lines(trials) * several,
        noted([*result.notes, *result._trials.notes * several]),
    )


@summary_of.register
def bootstrap_summary(result: Bootstrap) -> str:
    rows = []
    for name, row in _rows(result._table):
        decimals = _decimals(row)
        values = [_number(row[column], decimals) for column in ("apparent", "optimism", "corrected")]
        rows.append([LABELS[name], *values, _span(row["lower"], row["upper"], decimals)])
    scope = f"{_resamples(result, result.replicates)}, within trial and arm."
    if share := {"discounted": "two thirds of", "halved": "half"}.get(result.duplicates):
        scope += f" Each draw counts as {share} a person, so that trees do not overgrow."
    if result.duplicates == "avoided":
        scope += " Each leaves out a fold and repeats nobody, since repeated people mislead a tree's tests."
    return paragraphs(
        _heading(result, "Bootstrap validation", scope),
        table(["Measure", "Apparent", "Optimism", "Corrected", "95% interval"], rows) + _ideals(result),
        noted([*_failures(result.failures), *result.notes]),
    )


@summary_of.register
def leave_one_trial_out_summary(result: LeaveOneTrialOut) -> str:
    rows = []
    for name, row in _rows(result.pooled):
        decimals, scale = _decimals(row), scale_of(name)
        rows.append(
            [
                LABELS[name],
                _number(row["estimate"], decimals),
                _span(row["lower"], row["upper"], decimals),
                _span(row["new_lower"], row["new_upper"], decimals),
                "-" if math.isnan(row["tau"]) else f"{row['tau']:.2g}" + "*" * (scale != "own"),
                "-" if math.isnan(row["i2"]) else f"{row['i2']:.0%}",
                count(row["trials"]),
            ]
        )
    scope = "Each trial is predicted by a model of the others, and scored on its observed outcomes."
    scope += " The others are imputed afresh." * (result.fit.imputations is not None)
    return paragraphs(
        _heading(result, "Leave-one-trial-out validation", scope),
        _trial_lines(result.performance),
        table(["Measure", "Pooled", "95% interval", "In a new trial", "tau", "I2", "Trials"], rows)
        + wrapped("Random effects, with a weak half-Cauchy prior on tau. * On a log or logit scale.")
        + _ideals(result),
        noted(result.notes),
    )


@summary_of.register
def treatment_rule_summary(rule: TreatmentRule) -> str:
    other = "corrected" if rule.headline == "cross-fitted" else "cross_fitted"
    header = [
        "",
        rule.headline.capitalize(),
        "95% interval",
        "Apparent",
        other.capitalize().replace("_", "-"),
    ]
    blocks = []
    for threshold, effects in rule._effects.groupby(level="threshold", sort=False):
        quantities = dict(_rows(effects.droplevel("threshold")))
        share, decimals = quantities.pop("share_treated")["estimate"], _decimals(quantities["treat_all"])
        rows = [
            [
                LABELS[name],
                _number(row["estimate"], decimals),
                _span(row["lower"], row["upper"], decimals),
                _number(row["apparent"], decimals),
                _number(row[other], decimals),
            ]
            for name, row in quantities.items()
        ]
        side = "at most" if BENEFIT_SIGNS[rule.better] < 0 else "at least"
        condition = (
            f"Treat if the predicted {threshold_name(rule)} is {side} {threshold:g}: {share:.1%} of people."
        )
        blocks.append(wrapped(condition) + table(header, rows))
    arms = rule.fit.ipd.arms
    scope = (
        f"{rule.better.capitalize()} is better. Each effect is a {effect_name(rule)}, for {arms.treated} against "
        f"{arms.control}, within trials. Overall benefit compares following the rule with doing the opposite."
    )
    method = f"Cross-fitted in {rule.folds} folds, dealt {plural(rule.repeats, 'time')}"
    if rule.fit.imputations is not None:
        method += f", each with {min(FOLD_IMPUTATIONS, plain_models(rule.fit))} fresh imputations"
    method += f". Corrected by {_resamples(rule, rule.replicates)}. "
    method += "Intervals are for people like those in these trials."
    return paragraphs(
        _heading(rule, "Treatment rule", scope),
        *blocks,
        wrapped(method),
        noted([*_failures(rule.failures), *rule.notes]),
    )


def outcome_name(result: Result) -> str:
    ipd = result.fit.ipd
    name = ipd.roles.response
    if result._target.kind == "binary":
        return f"risk of {name} = {ipd.event_label}" + (
            "" if result.horizon is None else f" by time {result.horizon:g}"
        )
    return name if ipd.roles.exposure is None else f"{name} per unit of {ipd.roles.exposure}"


def effect_name(result: Result) -> str:
    return f"difference in {outcome_name(result)}"


def threshold_name(rule: TreatmentRule) -> str:
    ratio = rule.fit.ratio_name
    names = {"ratio": ratio, "link": ratio and f"log {ratio}", "standardized": "standardized effect"}
    return effect_name(rule) if rule.scale == "difference" else names[rule.scale] or "effect"


def _heading(result: Result, title: str, scope: str) -> list[str]:
    fit, options = result.fit, result.fit.options
    kinds = {
        "tried": "forest",
        "model": "tree",
        "main_effect": "risk model",
        "interim": "effect model",
        "baseline": "mixed model",
    }
    kind = next((name for option, name in kinds.items() if option in options), "model")
    kind = kind if result._target.causal else "update model"
    method = options.get("method", "")
    details = [method if method == "boosting" else method.upper()] * bool(method)
    details += [plural(plain_models(fit), "imputation")] * (fit.imputations is not None)
    kind += f" ({', '.join(details)})" * bool(details)
    return wrapped(f"{title}: {kind} of {outcome_name(result)}", scope)


def _resamples(result: Result, replicates: int) -> str:
    return plural(replicates, "resample") + " of each imputation" * (result.fit.imputations is not None)


def _ideals(result: Result) -> list[str]:
    return wrapped(_IDEALS) if result._target.causal else []


def _trial_lines(trials: pd.DataFrame) -> list[str]:
    names = [name for name in ("c_statistic", "r2") if name in trials][:1]
    names += [name for name in ("calibration_slope", "benefit_slope") if name in trials]
    rows = [
        [
            trial,
            count(row["n"]),
            *(
                _number(row[name], 2)
                + f" ({_span(row[f'{name}_lower'], row[f'{name}_upper'], 2)})"
                * math.isfinite(row[f"{name}_lower"])
                for name in names
            ),
        ]
        for trial, row in _rows(trials)
    ]
    return table(["Trial", "People", *(f"{LABELS[name]} (95%)" for name in names)], rows)


def _failures(failures: Mapping[str, int]) -> list[str]:
    return [f"{plural(number, 'fit')} left out. {reason}" for reason, number in failures.items()]


def _rows(frame: pd.DataFrame) -> list[tuple[str, dict[Any, float]]]:
    return list(zip(map(str, frame.index), frame.to_dict("records"), strict=True))


def _decimals(row: Mapping[str, float]) -> int:
    width = row["upper"] - row["lower"]
    return decimals_for(width / 4) if math.isfinite(width) else 2


def _number(value: float, decimals: int) -> str:
    return "-" if math.isnan(value) else fixed(value, decimals)


def _span(lower: float, upper: float, decimals: int) -> str:
    return "-" if math.isnan(lower + upper) else span(lower, upper, decimals)
