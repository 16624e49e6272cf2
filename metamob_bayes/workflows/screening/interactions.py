"""One-at-a-time interaction analyses."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.data import IPD, Imputations, Sample
from metamob_bayes.data.columns import Floats, as_names
from metamob_bayes.engine.forests.interaction import (
    Interaction,
    Table,
    fit_interaction,
    trial_effects,
)
from metamob_bayes.engine.forests.meta_regression import meta_regression
from metamob_bayes.families import Family
from metamob_bayes.models.arguments import require_batch
from metamob_bayes.models.arrays import require_size
from metamob_bayes.models.candidates import candidate_names, trials_without, why_unusable
from metamob_bayes.models.completed import completed_samples, first_sample, table_of
from metamob_bayes.models.inference import t_quantiles
from metamob_bayes.models.likelihood_choice import choose_family, ratio_name_of
from metamob_bayes.models.likelihood_terms import likelihood_terms
from metamob_bayes.models.nodes import is_unordered
from metamob_bayes.models.result import as_count
from metamob_bayes.models.rubin import average, combine, d1_df, mean_riv
from metamob_bayes.models.split_kinds import holm
from metamob_bayes.models.terms import Column
from metamob_bayes.numerics.batches import run_replicates
from metamob_bayes.workflows.screening.interaction_table import Details, Interactions

_INFERENCE = ["estimate", "se", "lower", "upper", "p"]
_NO_ESTIMATE = "within trials, too few people of both arms differ in it and in their outcomes"


def moderators(
    ipd: IPD | Imputations,
    columns: Sequence[str],
    *,
    adjust: Sequence[str] = (),
    link: str | None = None,
    workers: int | None = None,
) -> Interactions:
    """Test each column by itself for an interaction with the treatment, from comparisons within trials.

    Args:
        ipd: The data, or imputations of them, whose estimates are pooled.
        columns: The candidates. Each is analysed in the rows that have it.
        adjust: Covariates for every analysis, such as the outcome at baseline. Rows that lack one are left out.
        link: For binary and survival outcomes, "logit" (the default) or "cloglog".
        workers: Threads. By default, one for each core.
    """
    names, adjust = candidate_names(columns, "columns"), as_names(adjust)
    require_batch(0, workers)
    first, family = first_sample(ipd, adjust, names), choose_family(table_of(ipd), link, None)
    assert isinstance(family, Family)
    samples = list(completed_samples(ipd, first)) if isinstance(ipd, Imputations) else [first]
    untested = {name: reason for name in names if (reason := why_unusable(first, name))}

    def analyse(index: int) -> tuple[list[Any], list[Any]]:
        name, fits, slopes = names[index], [], []
        for sample in samples:
            table = _table(sample, name, adjust)
            fits.append(None if name in untested else fit_interaction(family, table))
            by_trial = trial_effects(family, table) if fits[-1] is None else fits[-1].trial_effects
            slopes.append(None if is_unordered(first.codings[name]) else meta_regression(*by_trial))
        return fits, slopes

    rows, contrasts, across = (dict[str, list[float]]() for _ in range(3))
    analyses = run_replicates(analyse, len(names), "Moderators", workers=workers)
    for name, (fits, slopes) in zip(names, analyses, strict=True):
        rows[name], across[name], coding = [math.nan] * 6, [math.nan] * 5, first.codings[name]
        if all(slope is not None for slope in slopes):
            estimate, se, df = np.array(slopes).T
            across[name] = _inference(estimate, se**2, df.min())
        if any(fit is None for fit in fits):
            untested.setdefault(name, _NO_ESTIMATE)
            continue
        kept = np.array(sorted(set.intersection(*(set(fit.kept) for fit in fits))), np.intp)
        each = {
            column: _inference(
                np.array([fit.estimate[column] for fit in fits]),
                np.array([fit.covariance[column, column] for fit in fits]),
                min(fit.df[column] for fit in fits),
            )
            for column in kept
        }
        if not each:
            untested[name] = _NO_ESTIMATE
        elif is_unordered(coding):
            contrasts |= {Column(coding).names[column]: values for column, values in each.items()}
            rows[name][4:] = _joint_p(fits, kept), len(kept)
        else:
            rows[name] = [*each[0], 1]

    table = _frame(rows, [*_INFERENCE, "df"]).rename_axis("moderator")
    table.insert(5, "p_adjusted", holm(table["p"].to_numpy()))
    present = np.array([first.weight @ ~np.isnan(first.values[name]) for name in names])
    table["df"], table["n"] = table["df"].fillna(0).astype(int), as_count(present)
    table["missing"] = as_count(np.array([first.weight @ np.isnan(first.values[name]) for name in names]))
    result, roles = Interactions(table), ipd.roles
    result._details = Details(
        list(table.columns),
        roles.response,
        ratio_name_of(family, roles.event is not None),
        tuple(adjust),
        len(samples) * isinstance(ipd, Imputations),
        int((first.arm_sizes > 0).all(1).sum()),
        first.left_out,
        first.codings,
        {name: _spread(first, name) for name in names if pd.Series(first.values[name]).nunique() > 2},
        untested,
        {name: lacking for name in names if (lacking := trials_without(first, name))},
        _frame(contrasts, _INFERENCE),
        _frame(across, _INFERENCE).rename_axis("moderator"),
    )
    return result


def _frame(rows: dict[str, list[float]], columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame(list(rows.values()), list(rows), columns, float)


def _table(sample: Sample, name: str, adjust: Sequence[str]) -> Table:
    terms, coding = likelihood_terms(sample), sample.codings[name]
    known = ~np.isnan(sample.values[name][terms.person])
    person, period = terms.person[known], terms.period[known]
    own = Column(coding).columns(sample.values) if is_unordered(coding) else [sample.values[name]]
    others = [Column(sample.codings[other]).columns(sample.values) for other in adjust if other != name]
    later = np.unique(period[terms.outcome[known] > 0])[1:] if sample.event is not None else period[:0]
    require_size(len(person), 4 * (2 * len(own) + sum(map(len, others)) + len(later)))
    flat = np.array([column for part in others for column in part]).reshape(-1, len(sample.trial))
    return Table(
        sample.trial[person].astype(np.intp),
        sample.treated[person].astype(np.intp),
        terms.outcome[known],
        terms.weight[known],
        sample.offset[person],
        np.array(own).T[person],
        np.hstack([flat.T[person], period[:, None] == later]),
    )


def _inference(estimates: Floats, variances: Floats, df: float) -> list[float]:
    """Estimate, SE, 95% interval and p. Several estimates are those of imputations."""
    from scipy.special import stdtr

    estimate, se = float(estimates[0]), math.sqrt(variances[0])
    if len(estimates) > 1:
        pooled = combine(list(estimates), list(variances), df)
        estimate, se, df = float(pooled.estimate), float(pooled.se), float(pooled.df)
    margin = se * float(t_quantiles(np.asarray(df)))
    return [estimate, se, estimate - margin, estimate + margin, 2 * stdtr(min(df, 1e9), -abs(estimate) / se)]


def _joint_p(fits: Sequence[Interaction], kept: Any) -> float:
    """Hotelling's test, which over imputations becomes D1."""
    from scipy.special import fdtrc

    estimates, size = np.array([fit.estimate[kept] for fit in fits]), len(kept)
    estimate, within = average(list(estimates)), average([fit.covariance[np.ix_(kept, kept)] for fit in fits])
    count, df = len(fits), min(float(fit.df[-1]) for fit in fits)
    riv = mean_riv(estimates - estimate, within)
    form = estimate @ np.linalg.solve(within, estimate) / (1 + riv) / (1 + (size - 1) / df)
    return float(fdtrc(size, min(d1_df(size, count, riv, df), 1e9), form / size))


def _spread(sample: Sample, name: str) -> float:
    known = ~np.isnan(sample.values[name])
    values, weight, trial = sample.values[name][known], sample.weight[known], sample.trial[known]
    means = np.bincount(trial, weight * values) / np.maximum(np.bincount(trial, weight), 1e-300)
    return math.sqrt(np.average((values - means[trial]) ** 2, weights=weight))
