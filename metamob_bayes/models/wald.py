"""The Wald test that some coefficients are all zero, pooled over imputations as D1."""

import math
from collections.abc import Sequence

import numpy as np

from metamob_bayes.data.columns import listing
from metamob_bayes.errors import InputError
from metamob_bayes.models.design import Design
from metamob_bayes.models.fitting import Fitted
from metamob_bayes.models.inference import complete_df, residual_df, varies_between_trials
from metamob_bayes.models.predictor import Indices
from metamob_bayes.models.rubin import average, d1_df, mean_riv
from metamob_bayes.models.terms import Column


def rows_of_terms(terms: Sequence[str], rows: Sequence[str], design: Design) -> list[int]:
    """Where `terms` are among the `rows` of the coefficients. A column's name stands for all its rows."""
    groups = {name: [name] for name in rows}
    for prefix, some in (("", design.main), ("treatment:", design.moderators)):
        for term in some:
            own = [prefix + name for name in term.names if prefix + name in rows]
            if own and isinstance(term, Column):
                groups[prefix + term.coding.name] = own
    for name in terms or ["(none)"]:
        if name not in groups:
            raise InputError(
                f"The model has no term {name!r} to test. Choose among {listing(list(groups), 30)}."
            )
    return sorted({rows.index(row) for name in terms for row in groups[name]})


def wald_test(members: Sequence[Fitted], positions: Indices) -> dict[str, float]:
    """One member is a plain fit."""
    count, size = len(members), len(positions)
    estimates = np.array([member.estimates.estimate for member in members])[:, positions]
    within = average(
        [np.asarray(member.estimates.covariance)[np.ix_(positions, positions)] for member in members]
    )
    scale = np.sqrt(np.diag(within))
    within, estimate = within / scale / scale[:, None], average(list(estimates)) / scale
    riv = mean_riv(estimates / scale - estimate, within)

    def form(among: Indices) -> float:
        return float(estimate[among] @ np.linalg.solve(within[np.ix_(among, among)], estimate[among])) / (
            1 + riv
        )

    df = d1_df(size, count, riv, min(residual_df(*member) for member in members))
    whole, between = form(np.arange(size)), varies_between_trials(*members[0])[positions]
    tested = whole
    if between.any():
        few = min(_df_of_trials(members, position) for position in positions[between])
        if between.all():
            df = min(df, few)
        elif few < df:
            # Only the part that the trials inform has so few df. It counts for what has its p-value with more.
            rest = form(np.flatnonzero(~between))
            tested = rest + _chi_squared_like(max(whole - rest, 0.0), int(between.sum()), few)
    return {"statistic": whole / size, "df1": size, "df2": df, "p": _tail(tested, size, df), "riv": riv}


def _df_of_trials(members: Sequence[Fitted], position: int) -> float:
    """Where intervals integrate over tau, the df of the t interval that is as wide."""
    if not members[0].specification.integrates:
        return float(complete_df(*members[0])[position])
    from scipy.special import stdtridf

    found = [member.estimates for member in members]
    widths = np.array([np.diff(np.array(one.interval)[:, position])[0] / 2 for one in found])
    quantile = math.sqrt((widths**2).sum() / sum(float(one.se[position]) ** 2 for one in found))
    return float(stdtridf(0.975, quantile)) if quantile > 1.961 else math.inf


def _tail(form: float, size: int, df: float) -> float:
    from scipy.special import chdtrc, fdtrc

    return float(chdtrc(size, form) if math.isinf(df) else fdtrc(size, df, form / size))


def _chi_squared_like(form: float, size: int, df: float) -> float:
    from scipy.special import chdtri

    return min(float(chdtri(size, _tail(form, size, df))), form)
