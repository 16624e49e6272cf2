"""Whether a treatment rule is of use, judged by people who had no part in making it."""

from collections.abc import Iterator

import numpy as np

from metamob_bayes.models.arguments import direction_options
from metamob_bayes.report.html.parts import Finding, percent, sentences
from metamob_bayes.report.html.words import Words, clear_sign
from metamob_bayes.workflows.analysis.result import Analysis


def rule_condition(analysis: Analysis, words: Words) -> str:
    size = abs(analysis.settings.threshold or 0)
    amount = f" of at least {100 * size:g} percentage points" if words.is_risk else f" of at least {size:g}"
    return f"a predicted benefit{amount * bool(size)}"


def _of_no_use(analysis: Analysis, detail: str) -> Finding:
    if analysis.tree is not None and "effect" in set(analysis.tree.splits["kind"]):
        return Finding(
            "The effect model's treatment rule is not shown to be useful. A rule by subgroup may be.",
            f"{detail} One based on the tree's subgroups was not tested here.",
        )
    return Finding("There is no evidence of a useful treatment rule.", f"{detail} Go by the average effect.")


def rule_finding(analysis: Analysis, words: Words) -> Iterator[Finding]:
    if words.better is None:
        yield Finding(
            "No treatment rule was made, since the analysis was not told which way is better.",
            f"Effects are given only as raising or lowering {words.outcome}. Run again with "
            f"{direction_options(words.ipd.family)} (--better in a command) to add the rule and the "
            "probabilities of benefit.",
        )
        return
    if analysis.rule is None:
        yield Finding("No treatment rule was made.", analysis.not_run["rule"])
        return
    effects, threshold = analysis.rule.effects, analysis.settings.threshold or 0
    share, condition = effects["estimate"]["share_treated"], rule_condition(analysis, words)
    if share in (0, 1):
        whom = "everyone" if share else "nobody"
        detail = f"Treating those with {condition} would treat {whom}."
        if share and not threshold:
            detail += " If only a larger benefit is worth the treatment's burden, state it with --threshold."
        yield _of_no_use(analysis, detail)
        return
    chosen, others = effects.loc["effect_recommended"], effects.loc["effect_not_recommended"]
    detail = f"Treating those with {condition} would treat {percent(share)} of people."
    if np.isfinite(chosen["estimate"] + others["estimate"]):
        detail += (
            f" In people who had no part in making the rule, the effect is {words.difference(chosen)} among those "
            f"it treats, and {words.difference(others)} among the rest."
        )
    if clear_sign(effects.loc["gap_within_trials"]) != words.good_sign:
        yield _of_no_use(analysis, f"{detail} Within trials, those it treats do not clearly benefit more.")
        return
    # Sorting people is not enough: each side must also be better off with what it is told.
    passes, falls_short = (clear_sign(row[["lower", "upper"]] - threshold) for row in (chosen, others))
    if passes == words.good_sign == -falls_short:
        verdict = "It needs testing in a new trial before it guides care."
        yield Finding(
            "A treatment rule does better than treating everyone or nobody.", sentences(detail, verdict)
        )
    else:
        rival = "everyone" if passes == words.good_sign else "everyone or nobody"
        yield Finding(f"A rule finds who benefits more, but is not shown to beat treating {rival}.", detail)
