"""The summary and the forest plot of the trials' effects."""

from typing import Any

import numpy as np

from metamob_bayes.data.columns import Mask, shortened
from metamob_bayes.display import plot_of, summary_of
from metamob_bayes.models.inference import between_trial_df
from metamob_bayes.priors.covariance import EFFECT
from metamob_bayes.report.drawing import (
    AS_TEXT,
    BLUE,
    TALLEST,
    VERMILION,
    TrialRows,
    axes,
    legend_above,
    reference_line,
    use_ratio_axis,
)
from metamob_bayes.report.formatting import (
    count,
    decimals_for,
    fixed,
    noted,
    paragraphs,
    short_ratio,
    some,
    table,
    wrapped,
)
from metamob_bayes.report.model_plots import effect_axis_label
from metamob_bayes.report.prior_text import conflict_notes
from metamob_bayes.workflows.few_trials import own_effects as own
from metamob_bayes.workflows.few_trials.trial_effects import TrialEffects
from metamob_bayes.workflows.fits import arms_of, outcome_of, scale_of

_ABSENT = "Such a trial has no effect of its own, and is not in the two-stage analysis."
_MEANINGS = {
    own.ONE_ARM: f"Only one arm in: {{}}. {_ABSENT}",
    own.NO_EVENTS: f"No events in: {{}}. {_ABSENT}",
    own.ONLY_EVENTS: f"Only events in: {{}}. {_ABSENT}",
    own.UNFITTED: f"No subgroup with both arms, or a fit that failed, in: {{}}. {_ABSENT}",
    own.BORROWED: "Too small for slopes or a residual SD of their own, and given the whole fit's: {}.",
    own.SEPARATED: "Some arm or level has no events, or only events, so Firth's penalty was applied in: {}.",
    own.WITHHELD: "Withheld here, to keep a tiny trial's outcomes private: {}. They count in the averages.",
}
_OWN, _SHRUNK = ["effect", "lower", "upper"], ["shrunk", "shrunk_lower", "shrunk_upper"]


@summary_of.register
def trial_summary(effects: TrialEffects) -> str:
    fit, trials, pooled = effects.fit, effects.table, effects.pooled
    decimals = decimals_for(pooled["se"].min())

    def number(value: float) -> str:
        return short_ratio(value) if fit.ratio_name else fixed(value, decimals)

    def cell(values: Any) -> str:
        return "" if np.isnan(values.iloc[0]) else "{} ({} to {})".format(*map(number, values))

    noun = fit.ratio_name or "effect"
    by_trial = [
        [
            str(name),
            count(row["n_control"] + row["n_treated"]),
            cell(row[_OWN]),
            cell(row[_SHRUNK]),
            row["note"],
        ]
        for name, row in trials.iterrows()
    ]
    random = effects.prediction is not None
    overall = [
        [str(name).capitalize(), cell(row[_OWN])]
        + (
            [f"{row['tau1']:.3g}", " to ".join(map(number, row[["prediction_lower", "prediction_upper"]]))]
            if random
            else []
        )
        for name, row in pooled.iterrows()
    ]
    subgroups = effects.subgroup_predictions
    by_subgroup = (
        [] if subgroups is None else [[str(rule), cell(row[_OWN])] for rule, row in subgroups.iterrows()]
    )
    return paragraphs(
        wrapped(f"Effects by trial for {outcome_of(fit)} ({arms_of(fit)})")
        + ["WARNING: a fit did not converge. Do not rely on these numbers."] * (not effects.converged),
        table(["Trial", "People", f"Own {noun} (95%)", "Shrunk (95%)", ""], by_trial, (0, 4)),
        table(["", f"Average {noun} (95%)", *["tau1", "In a new trial (95%)"] * random], overall),
        table(["Subgroup", "In a new trial (95%)"], by_subgroup) if len(by_subgroup) > 1 else [],
        wrapped(*_method_lines(effects)),
        noted(_notes(effects)),
    )


def _method_lines(effects: TrialEffects) -> list[str]:
    fit, pooled = effects.fit, effects.pooled
    if "two-stage" in pooled.index:
        gap = abs(pooled["effect"].iloc[1] - pooled["effect"].iloc[0]) / pooled["se"].iloc[0]
        lines = [
            (
                f"The two-stage analysis pools the own effects of {effects._in_two_stage} trials, by the fit's "
                f"method and prior. It is {gap:.2f} standard errors from the one-stage estimate."
            )
        ]
    else:
        lines = ["Too few trials have an effect of their own for a two-stage analysis."]
    if effects.prediction is None:
        return [
            *lines,
            "The model has one effect for all trials. A prediction interval needs a random effect.",
        ]
    if fit._specification.integrates:
        rule = "integrates over tau1"
    else:
        rule = f"uses t with {between_trial_df(fit._specification, fit._estimates, EFFECT)} df"
    return [*lines, f"The interval for a new trial's true effect {rule}. tau1 is a {scale_of(fit)}."]


def _notes(effects: TrialEffects) -> list[str]:
    fit, trials = effects.fit, effects.table
    notes = [
        meaning.format(some(names))
        for note, meaning in _MEANINGS.items()
        if (names := list(trials.index[trials["note"] == note]))
    ]
    if (trials["case_mix"].abs() > 1e-9 * trials["shrunk_se"]).any():
        notes.append(
            "A trial's effects are for its own people. The two-stage analysis first takes out what their moderators "
            "or subgroups explain (case_mix)."
        )
    if fit._specification.structure.selection:
        notes.append(
            "The selected terms are refitted with no penalty, so these figures are not quite the fit's."
        )
    if fit.imputations is not None:
        notes.append(f"Combined over {len(fit.imputations)} imputations.")
    return notes + conflict_notes(fit)


@plot_of.register
def forest_plot(effects: TrialEffects, ax: Any) -> Any:
    fit, trials, pooled, new = effects.fit, effects.table, effects.pooled, effects.prediction
    labels = [
        f"{shortened(str(name))} "
        f"(n = {count(row['n_control'] + row['n_treated'])}{', ' + row['note'] if np.isnan(row['effect']) else ''})"
        for name, row in trials.iterrows()
    ]
    overall = [f"Average, {name}" for name in pooled.index] + ["A new trial"] * (new is not None)
    layout = TrialRows.of(trials["effect"].to_numpy(float), _flagged(effects))
    ax, below = axes(ax, min(1.6 + 0.3 * (layout.height + len(overall)), TALLEST)), layout.below(len(overall))

    def draw(
        at: Any,
        values: Any,
        marker: str,
        colour: str,
        label: str | None = None,
        width: Any = 1.2,
        size: float = 4.5,
    ) -> None:
        values = np.atleast_2d(np.asarray(values, float))
        estimate, lower, upper = (np.exp(values.clip(-50, 50)) if fit.ratio_name else values).T
        ax.hlines(at, lower, upper, color=colour, linewidth=width)
        ax.plot(estimate, at, marker, color=colour, markersize=size, label=label)

    reference_line(ax, 1 if fit.ratio_name else 0)
    # A thin row has room for one interval.
    apart, size = 0.15 * layout.named, layout.marker_size(4.5)
    draw(layout.centres - apart, trials[_OWN], "s", BLUE, "Own", np.where(layout.named, 1.2, 0.6), size)
    draw(layout.centres + apart, trials[_SHRUNK], "o", VERMILION, "Shrunk", 1.2 * layout.named, size)
    draw(below[: len(pooled)], pooled[_OWN], "D", "black")
    if new is not None:
        draw(below[-1:], new[_OWN], "|", "black")
    layout.label(ax, labels, "their own effects", overall)
    # The intervals of tiny trials may run off the axis, which would otherwise squeeze the rest.
    ends = np.concatenate(
        [np.ravel(pooled[_OWN]), np.ravel(trials[_SHRUNK]), [] if new is None else new[_OWN], [0]]
    )
    low, high = np.nanmin(ends), np.nanmax(ends)
    own = trials[_OWN].to_numpy(float)
    limits = np.array([np.nanmin(own, initial=low), np.nanmax(own, initial=high)]).clip(
        2 * low - high, 2 * high - low
    )
    limits += np.array([-0.04, 0.04]) * np.ptp(limits)
    if fit.ratio_name:
        ax.set_xscale("log")
    ax.set_xlim(*(np.exp(limits.clip(-50, 50)) if fit.ratio_name else limits))
    if fit.ratio_name:
        use_ratio_axis(ax)
    ax.set_xlabel(effect_axis_label(fit), **AS_TEXT)
    return legend_above(ax)


def _flagged(effects: TrialEffects) -> Mask:
    """By a note or by the audit. To be small, and so to borrow slopes, is usual among many trials."""
    fit, trials = effects.fit, effects.table
    audited = [name for flag in fit.ipd.audit(list(fit._sample.codings)).flags for name in flag.trials]
    return trials.index.isin(audited) | ~trials["note"].isin(["", own.BORROWED]).to_numpy()
