"""The printed summaries of a forest and of its partial dependence."""

import numpy as np

from metamob_bayes.display import summary_of
from metamob_bayes.models.forests.dependence import PartialDependence
from metamob_bayes.models.forests.result import Forest
from metamob_bayes.report.formatting import (
    count,
    decimals_for,
    fixed,
    long_table,
    paragraphs,
    plural,
    span,
    table,
    untested_lines,
    wrapped,
)
from metamob_bayes.report.sections import left_out_lines


@summary_of.register
def forest_summary(forest: Forest) -> str:
    roles, arms, importances = forest.ipd.roles, forest.ipd.arms, forest.importances
    decimals = [decimals_for(np.abs(column).max()) + 1 for column in importances.to_numpy().T]
    rows = [
        [str(name), *map(fixed, row, decimals)]
        for name, row in importances.drop(index=list(forest.untested)).iterrows()
    ]
    effects = forest.predict_effect()
    low, middle, high = np.quantile(
        effects, [0.1, 0.5, 0.9], weights=forest._sample.weight, method="inverted_cdf"
    )
    scale, digits = (
        f" (log {forest.ratio_name})" * bool(forest.ratio_name),
        decimals_for(np.abs(effects).max()) + 1,
    )
    median, bulk = fixed(middle, digits), span(low, high, digits)
    spread = (
        f"Out-of-bag effects{scale}: median {median}; the middle 80% run from {bulk}."
        if any(stand.blend.any() for stand in forest._stands)
        else f"Out of bag, the trees predict no difference in effect, so everyone gets {median}{scale}."
    )
    notes = [
        "Importance ranks the columns, and tests nothing: noise is as often above zero as below.",
        *untested_lines(forest.untested),
    ]
    if not any(stand.splits[1].any() for stand in forest._stands):
        notes.append("No tree of the effect could split. Lower min_size.")
    if not forest.converged:
        notes.append(
            "WARNING: the mixed model around the trees did not converge. Do not rely on these numbers."
        )
    return paragraphs(
        wrapped(
            f"Model-based forest of {roles.response}",
            f"Effects compare {roles.treatment} = {arms.treated} with the control, {arms.control}.",
            f"{count(forest.n)} people in {plural(len(forest._sample.trials.levels), 'trial')} ({roles.trial}). "
            f"{count(forest.trees)} trees of the outcome and as many of the effect"
            + ("" if forest.imputations is None else f", over {len(forest.imputations)} imputations")
            + f"; {plural(forest.tried, 'moderator')} tried at each node.",
            *left_out_lines(forest.left_out),
        ),
        wrapped("Importance: the rise in out-of-bag squared error when a column is permuted within trials")
        + long_table(["Moderator", "Effect", "Outcome"], rows),
        wrapped(spread, *notes),
    )


@summary_of.register
def dependence_summary(dependence: PartialDependence) -> str:
    found, name = dependence.table, dependence.coding.name
    decimals = [decimals_for(np.abs(column).max()) + 1 for column in found.to_numpy().T]
    rows = [
        [value if isinstance(value, str) else f"{value:.4g}", *map(fixed, row, decimals)]
        for value, row in found.iterrows()
    ]
    effect = f"Effect (log {dependence.ratio_name})" if dependence.ratio_name else "Effect"
    return paragraphs(
        wrapped(
            f"Partial dependence of {dependence.outcome}: the averages if everyone had each value of {name}"
        ),
        table([name, effect, "Control", "Treated"], rows),
    )
