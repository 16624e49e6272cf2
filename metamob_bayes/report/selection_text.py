"""What a summary says of the LASSO and of boosting."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from metamob_bayes.models.fitting import Fitted
from metamob_bayes.models.majority import MAJORITY, chosen_columns
from metamob_bayes.models.result import Model
from metamob_bayes.models.risk import FirstStage
from metamob_bayes.models.selection import BY_TRIALS, path_length
from metamob_bayes.report.formatting import plural, some, table, wrapped

_CRITERIA = {"bic": "chosen by BIC", "aic": "chosen by AIC", BY_TRIALS: "chosen by leaving trials out"}


class Candidate(NamedTuple):
    """A term that a path could select. Its columns enter and leave together."""

    name: str
    columns: slice
    interaction: bool
    selected: bool


def candidates(fit: Model) -> list[Candidate]:
    design, pool = fit._specification.design, fit._pool
    shares = chosen_columns(Fitted(fit._specification, fit._estimates)) if pool is None else pool.selected
    assert shares is not None
    found, first = [], 0
    for position, term in enumerate((*design.main, *design.moderators)):
        columns, interaction = slice(first, first + len(term.names)), position >= len(design.main)
        first = columns.stop
        if fit._estimates.kept[columns].any():
            name = "treatment:" * interaction + term.codings[0].name
            found.append(Candidate(name, columns, interaction, bool(shares[columns.start] > MAJORITY)))
    return found


def chosen_point(fit: Model) -> str:
    path = fit._estimates.path
    assert path is not None
    chosen, tuning = int(path.chosen), fit.options["tuning"]
    how = _CRITERIA[tuning] if isinstance(tuning, str) else "as given"
    how += " (the median over imputations)" * bool(fit._pool and isinstance(tuning, str))
    if fit.method == "lasso":
        return f"lambda = {np.asarray(path.strength)[chosen]:.3g}, {how}"
    return f"step {chosen:,} of {path_length(fit.options) - 1:,}, {how}"


def selection_lines(fit: Model, coefficients: pd.DataFrame) -> list[str]:
    """Estimates alone, since the usual errors do not hold for terms that the same data chose."""
    terms, names, options = candidates(fit), fit._specification.design.names, fit.options
    passed_over = [term for term in terms if not term.selected]
    selected = len(terms) - len(passed_over)
    # Interactions are selected with the treatment centred. Coded as 0 or 1, it moves their main effects.
    carried = [term for term in passed_over if fit._predictor.slopes[term.columns].any()]
    left_out = [term for term in passed_over if term not in carried]
    hidden = {name for term in left_out for name in names[term.columns]}
    rows = [
        [str(name), f"{value:z.4g}"] for name, value in coefficients["estimate"].items() if name not in hidden
    ]
    header = ["Term", "Estimate"]
    if fit._pool:
        shares, header = fit.pooling["selected"], [*header, "Selected in"]
        rows = [[name, value, f"{shares[name]:.0%}" if name in names else ""] for name, value in rows]
    method = "LASSO" if fit.method == "lasso" else f"Boosting (step length {options['step_length']:g})"
    lines = [f"{method}: {chosen_point(fit)}. {selected} of {plural(len(terms), 'term')} selected."]
    after = [f"Not selected: {some([term.name for term in left_out], 20)}."] * bool(left_out)
    if fit._pool:
        after.append("A term is kept if it was selected in more than half of the imputations.")
    if carried:
        after.append(f"Brought in only by an interaction: {some([term.name for term in carried], 20)}.")
    if options.get("refit_selected"):
        path = fit._estimates.path
        assert path is not None
        after.append(
            "The selected terms were refitted with no penalty. Log-likelihood before that: "
            f"{-np.asarray(path.deviance)[int(path.chosen)] / 2:.2f}."
        )
    elif selected:
        after.append("The selected terms were not refitted, so they are shrunk towards 0.")
    return wrapped(*lines) + (table(header, rows) if rows else []) + wrapped(*after)


def selection_notes(fit: Model) -> list[str]:
    path = fit._estimates.path
    if path is None:
        return []
    notes = [
        "Selected terms have no standard errors or intervals, since the same data chose them."
        + " The intervals of effects take them as given." * (not isinstance(fit, FirstStage))
    ]
    if isinstance(fit.options["tuning"], str) and int(path.chosen) == path_length(fit.options) - 1:
        # More steps make the LASSO's grid finer, and no longer.
        advice = (
            "Give a smaller lambda as tuning=, or use method='mpl'."
            if fit.method == "lasso"
            else "Raise steps=."
        )
        notes.append(f"The choice is at the very end of the path, so a better one may lie beyond. {advice}")
    return notes
