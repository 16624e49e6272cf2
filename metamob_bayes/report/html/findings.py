"""What an analysis found, in plain words. Every claim rests on an interval or a test that allows for its search."""

from collections.abc import Iterator

import numpy as np

from metamob_bayes.models.risk import SCORE
from metamob_bayes.report.formatting import count, p_value, plain_rule, plural
from metamob_bayes.report.html.parts import Finding, chance, joined, percent, sentences
from metamob_bayes.report.html.rule_finding import rule_finding
from metamob_bayes.report.html.words import Words, cell, clear_sign
from metamob_bayes.workflows.analysis.result import STEPS, Analysis

_SUSPECT = ("missing-code", "scale", "outcome-sd", "constant-outcome", "merged-labels")
_MOST_SUBGROUPS = 6


def findings(analysis: Analysis) -> list[Finding]:
    words = Words.of(analysis)
    parts = (_cautions, _average, _subgroups, _gradients, _prediction, rule_finding)
    return [finding for part in parts for finding in part(analysis, words)]


def _cautions(analysis: Analysis, _: Words) -> Iterator[Finding]:
    flags = [flag for flag in (analysis.audit.flags if analysis.audit else ()) if flag.kind in _SUSPECT]
    if flags:
        columns = joined(dict.fromkeys(str(flag.column) for flag in flags))
        detail = f"The values of {columns} differ oddly between trials, or may hold a code for missing. See The data."
        yield Finding("Check the data before relying on these findings.", detail, caution=True)
    if analysis.failed:
        names = "; ".join(STEPS[name] for name in analysis.failed)
        detail = f"{names}. The report gives each reason."
        if "imputations" in analysis.failed:
            detail += " Without imputation, each model leaves out the people who lack one of its columns."
        yield Finding(f"{plural(len(analysis.failed), 'step')} could not be done.", detail, caution=True)


def _average(analysis: Analysis, words: Words) -> Iterator[Finding]:
    if analysis.average is None:
        yield Finding("The average effect could not be estimated.", analysis.not_run["average"], caution=True)
        return
    row = analysis.average.average_effect
    common = None if analysis.average_common is None else analysis.average_common.average_effect
    if sign := clear_sign(row):
        headline = f"On average, the treatment {words.direction(sign)}."
        detail = f"The {words.measure} is {words.interval(row)}."
    elif common is not None and (sign := clear_sign(common)):
        headline = (
            f"In these trials the treatment {words.direction(sign)}. How far that generalizes is uncertain."
        )
        detail = (
            f"For these trials alone, the {words.measure} is {words.interval(common)}. Over all trials like them "
            f"it is {words.interval(row)}, which includes no effect, since effects may differ between trials."
        )
    else:
        headline = f"The average effect on {words.outcome} is not clearly different from none."
        detail = (
            f"At the best estimate the treatment {'lowers' if row['effect'] < 0 else 'raises'} it. "
            f"The {words.measure} is {words.interval(row)}. "
            "The interval includes no effect, which does not show that there is none."
        )
    yield Finding(headline, sentences(detail, words.absolute(row), _probability(analysis, words)))
    if analysis.trial_effects is None or (new := analysis.trial_effects.prediction) is None:
        return
    own = analysis.trial_effects.table
    lower, higher = int((own["upper"] < 0).sum()), int((own["lower"] > 0).sum())
    yield Finding(
        f"A new trial should also find that it {'lowers' if clear_sign(new) < 0 else 'raises'} {words.outcome}."
        if clear_sign(new)
        else "In a new trial, the effect could go either way.",
        f"Allowing for how trials differ, its true {words.measure} would lie in the range "
        f"{words.span(new['lower'], new['upper'])} (95% prediction interval). Taken alone, the {len(own)} trials "
        f"show a clear fall with treatment in {lower or 'none'}, and a clear rise in {higher or 'none'}.",
    )


def _probability(analysis: Analysis, words: Words) -> str:
    post = analysis.posterior
    if post is None or not post.converged or not words.better:
        return ""
    share = float(np.mean(post._average_draws * words.good_sign > 0))
    return f"The probability of a benefit on average is {chance(share)}."


def _subgroups(analysis: Analysis, words: Words) -> Iterator[Finding]:
    if (tree := analysis.tree) is None:
        yield Finding("Subgroups were not looked for.", analysis.not_run["tree"])
        return
    splits, subgroups = tree.splits, tree.subgroups
    differing = splits[splits["kind"] == "effect"]
    tested = len(analysis._plan.covariates) - len(tree.untested)
    if splits.empty and (tested <= 0 or analysis.settings.max_depth == 0):
        yield Finding("Subgroups could not be looked for.", "No covariate could be tested within trials.")
    elif differing.empty:
        detail = (
            f"Of {plural(tested, 'covariate')}, none gives a split with more difference than chance would."
        )
        if not splits.empty:
            detail = (
                f"The tree splits on {joined(dict.fromkeys(splits['variable']))}, which separate people by their "
                "outcome. No split shows clearly that the effect differs, so differences between its subgroups' "
                "effects may be chance."
            )
        yield Finding(
            "There is no evidence of subgroups in which the treatment works differently.",
            f"{detail} That is no proof of one effect for all: trials can seldom detect modest differences.",
        )
    else:
        best = differing.groupby("variable", sort=False)["p_effect"].min()
        tests = joined(f"{name}: {p_value(p)}" for name, p in best.items())
        listed = [
            f"{words.cell(row)} in the {count(round(row['n']))} people with {plain_rule(row['rule'])}"
            for row in subgroups.to_dict("records")
        ]
        others = len(splits) - len(differing)
        yield Finding(
            f"The treatment effect differs between subgroups defined by {joined(best.index)}.",
            sentences(
                f"The tests compare people within trials, and allow for the search ({tests}).",
                f"The {words.measure} is {'; '.join(listed)}."
                if len(listed) <= _MOST_SUBGROUPS
                else f"The tree has {len(listed)} subgroups.",
                f"Its other {plural(others, 'split')} show{'s' * (others == 1)} no clear difference in effect."
                * bool(others),
                _stability(analysis, str(best.index[0])),
                "Subgroups found in the data tend to look more different than they are, and need confirming.",
            ),
        )


def _stability(analysis: Analysis, name: str) -> str:
    if analysis.stability is None:
        return ""
    return f"A split on {name} came back in {percent(analysis.stability.variables['chosen'][name])} of resamples."


def _gradients(analysis: Analysis, words: Words) -> Iterator[Finding]:
    """Changes in the effect that are too gradual for a split."""
    alpha = analysis.settings.alpha
    if analysis.interactions is not None:
        table = analysis.interactions.table
        if not (clear := table[table["p_adjusted"] < alpha].sort_values("p")).empty:
            tests = joined(f"{name}: {p_value(p)}" for name, p in clear["p_adjusted"].items())
            yield Finding(
                f"Tested one at a time, the effect changes with {joined(map(str, clear.index))}.",
                f"The tests are within trials, and adjusted for their number ({tests})."
                + " Related covariates may all reflect one difference." * (len(clear) > 1),
            )
    risk, strata = analysis.risk_model, analysis.risk_strata
    if risk is None or strata is None or (term := f"treatment:{SCORE}") not in risk.coefficients.index:
        return
    first, last = strata.iloc[0], strata.iloc[-1]
    if clear_sign(risk.coefficients.loc[term]) and len(strata) > 1:
        yield Finding(
            "The effect changes with a person's predicted outcome.",
            f"The {words.measure} is {words.cell(first)} among those in whom {words.outcome} is predicted to be "
            f"lowest, and {words.cell(last)} among those in whom it is predicted to be highest. The prediction is "
            "made from both arms together, so a covariate that only changes the effect counts towards it too. "
            "This is one test, which is not adjusted for the others here.",
        )


def _prediction(analysis: Analysis, words: Words) -> Iterator[Finding]:
    if analysis.effect_bootstrap is None:
        return
    table = analysis.effect_bootstrap.intervals
    name, label = ("c_statistic", "C-statistic") if words.is_risk else ("r2", "R-squared")
    detail = f"For the outcome itself, the effect model's {label} is {cell(table.loc[name], 'corrected')}"
    if analysis.held_out is not None and np.isfinite(
        (pooled := analysis.held_out.pooled.loc[name])["estimate"]
    ):
        detail += f" in new people from these trials, and {cell(pooled)} in a trial that it never saw."
    else:
        detail += " in new people from these trials."
    if not words.is_risk and analysis.held_out is not None and analysis.held_out.pooled["estimate"][name] < 0:
        detail += " Below zero, it predicts less well than that trial's own mean would."
    # For events, a difference in risk follows the risk itself even if the ratio is the same for all.
    if clear_sign(table.loc["benefit_qini"]) > 0 and _has_interactions(analysis):
        headline = "The covariates help to predict whose outcome the treatment changes most."
        detail = f"That holds in the bootstrap, after allowing for overfitting. {detail}"
    else:
        headline = "There is no evidence that a model can predict who responds more than others."
        detail += " Predicting the outcome is not predicting the effect."
    yield Finding(headline, detail)


def _has_interactions(analysis: Analysis) -> bool:
    assert analysis.effect_model is not None
    estimates = analysis.effect_model.coefficients["estimate"]
    return bool(estimates[estimates.index.str.startswith("treatment:")].any())
