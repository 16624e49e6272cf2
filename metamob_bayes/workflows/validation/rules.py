"""Precision treatment rules: treat those whose predicted benefit reaches a threshold."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.data import Imputations
from metamob_bayes.data.columns import Floats, Mask
from metamob_bayes.engine.validation import rules
from metamob_bayes.engine.validation.combining import over_imputations
from metamob_bayes.engine.validation.outcomes import Forecast, Indices, Outcomes
from metamob_bayes.errors import InputError
from metamob_bayes.models.arguments import require_choice, require_number
from metamob_bayes.models.rubin import average
from metamob_bayes.numerics.batches import run_replicates
from metamob_bayes.numerics.cluster import on_cluster
from metamob_bayes.workflows.fits import AnyFit, plain_models
from metamob_bayes.workflows.validation.cross_fitting import cross_fit
from metamob_bayes.workflows.validation.people import People, Target, for_unit_exposure
from metamob_bayes.workflows.validation.replicates import Optimism, estimate_optimism, way_of_counting
from metamob_bayes.workflows.validation.results import Result, interval, people_notes
from metamob_bayes.workflows.validation.thresholds import Scale, read_thresholds, refuse_harm

_METHODS = {"cross-fitted": "cross_fitted", "corrected": "corrected"}
_UNSTABLE = 0.15


@dataclass(frozen=True, repr=False, eq=False)
class TreatmentRule(Result):
    """The result of `treatment_rule`. Effects are differences in the expected outcome, treated less control."""

    thresholds: tuple[float, ...]
    better: str
    headline: str
    replicates: int
    folds: int
    repeats: int
    failures: Mapping[str, int]
    """How many resamples and folds were left out, by reason."""
    _scale: Scale
    _several: bool
    _effects: pd.DataFrame
    _curve: pd.DataFrame

    @property
    def scale(self) -> str:
        """That of the thresholds."""
        return self._scale.name

    @property
    def effects(self) -> pd.DataFrame:
        """A row per quantity, under its threshold if a list was given.

        `estimate`, `se`, `lower` and `upper` are the headline's. Then come `apparent`, `optimism`, `corrected`
        and `cross_fitted`, the last two with their own 95% limits.
        """
        return self._effects.copy() if self._several else self._effects.droplevel("threshold").copy()

    @property
    def curve(self) -> pd.DataFrame:
        """The same by threshold and quantity, for thresholds that span the predicted effects."""
        return self._curve.copy()

    def recommend(self, new: object = None, threshold: float | None = None) -> Mask:
        """Whether to treat each row. `new` is as in `predict`. Name a `threshold` if the rule has several."""
        if threshold is None and len(self.thresholds) > 1:
            raise InputError(
                f"The rule has several thresholds. Pass threshold=, one of {list(self.thresholds)}."
            )
        chosen = read_thresholds(
            self.thresholds if threshold is None else [threshold], self._scale, self._target
        )
        if chosen[0] not in self.thresholds:
            refuse_harm(chosen, self._scale, self.better)
        on_scale = "difference" if self.scale == "difference" else "link"
        effect = average(
            [
                self.fit.predict_effect(
                    for_unit_exposure(self.fit, self.fit._frame(table)), scale=on_scale, time=self.horizon
                )
                for table in (new if isinstance(new, Imputations) else [new])
            ]
        )
        return self._scale.sign * effect <= self._scale.cuts(chosen)[0]


def treatment_rule(
    fit: AnyFit,
    threshold: float | Sequence[float],
    better: str,
    *,
    scale: str = "difference",
    headline: str = "cross-fitted",
    replicates: int = 100,
    folds: int = 10,
    repeats: int | None = None,
    seed: int = 0,
    time: float | None = None,
    duplicates: str | None = None,
    workers: int | None = None,
    client: Any = None,
    device: str | None = None,
) -> TreatmentRule:
    """What follows from treating only those whose predicted effect is at least as good as a threshold.

    Args:
        fit: Any fitted model or tree, but not an update model.
        threshold: One or several effects, treated against control: negative if lower is better.
        better: "lower" or "higher" outcomes. For events that are bad, "lower". For survival, whether the
            event is better "later" or "sooner"; thresholds are still effects on its risk.
        scale: Of the threshold. "difference" is in the outcome's units, or a difference in risk or in rate.
            "ratio", "link" and "standardized" are as in `predict_effect`.
        headline: The estimate to lead with: "cross-fitted", or "corrected" by Harrell's bootstrap.
        replicates: Bootstrap resamples of each imputation.
        folds: Of the cross-fitting.
        repeats: How often the folds are dealt out: by default 5 times, or twice with imputations.
        seed: The same seed gives the same result, for any number of workers.
        time: For survival, the end of the period by which events count. By default the model's `horizon`.
        duplicates: As in `bootstrap`, but "discounted" by default for trees.
        workers: Threads. By default, one for each core.
        client: A Dask client, whose cluster then gets the data and does the work.
        device: For the resamples, "cpu" or "gpu". By default, 10,000 fits of a mixed model use a GPU if there is one.
    """
    target = Target.of(fit, time)
    if not target.causal:
        raise InputError(
            f"The model uses {fit.options['interim']}, measured after randomization, so its contrasts of the arms "
            "are not treatment effects. Build the rule from the model without interim=."
        )
    units = Scale.of(fit, scale, better)
    thresholds = read_thresholds(threshold, units, target)
    repeats = (5 if fit.imputations is None else 2) if repeats is None else repeats
    require_choice("headline", headline, _METHODS)
    require_number("folds", folds, 2, 100, whole=True)
    require_number("repeats", repeats, 1, 100, whole=True)
    refuse_harm(thresholds, units, better)

    people = People.fitted(fit, target)
    grid = np.concatenate([thresholds, units.curve(people.forecast(fit))])
    cuts, back = np.unique(units.cuts(grid), return_inverse=True)

    def measuring(
        outcomes: Outcomes, forecast: Forecast, weight: Floats, fold: Indices | None = None
    ) -> Floats:
        if weight.ndim > 1:
            stack = zip(*(np.broadcast_to(field, weight.shape) for field in forecast), weight, strict=True)
            return np.array([measuring(outcomes, Forecast(*fields), own) for *fields, own in stack])
        return rules.rule_effects(outcomes, forecast, weight, units.ranking(forecast), cuts, fold)[back]

    with on_cluster(client):
        found = estimate_optimism(
            fit,
            target,
            measuring,
            replicates,
            seed,
            way_of_counting(fit, duplicates, "discounted"),
            workers,
            device,
        )
    folds, repeats = int(folds), int(repeats)

    def in_imputation(index: int) -> Floats:
        """The rule is the pooled model's, as in `recommend`, and not each imputation's own."""
        completed = People.fitted(fit, target, index)
        return measuring(completed.outcomes, completed.forecast(fit), completed.weight)

    apparent = run_replicates(in_imputation, plain_models(fit), "Applying the rule", workers=workers)
    found = found._replace(apparent=np.array(apparent))
    with on_cluster(client):
        crossed, crossed_se, failures = cross_fit(fit, target, measuring, folds, repeats, int(seed), workers)
    index = pd.MultiIndex.from_product([grid, rules.QUANTITIES], names=["threshold", "quantity"])
    table = pd.DataFrame(_columns(found, crossed, crossed_se, _METHODS[headline]), index)
    asked = len(thresholds) * len(rules.QUANTITIES)
    notes = []
    for position, value in enumerate(thresholds):
        own = table.iloc[position * len(rules.QUANTITIES) :][: len(rules.QUANTITIES)].droplevel(0)
        notes += [f"At {value:g}, {note}" for note in _group_notes(own, crossed[position, rules.SHARE])]
    return TreatmentRule(
        fit,
        target,
        (*notes, *people_notes(people)),
        tuple(thresholds.tolist()),
        better,
        headline,
        int(replicates),
        folds,
        repeats,
        dict(Counter(found.failures) + Counter(failures)),
        units,
        pd.api.types.is_list_like(threshold),
        table.iloc[:asked],
        table.iloc[asked:],
    )


def _columns(found: Optimism, crossed: Floats, crossed_se: Floats, headline: str) -> dict[str, Floats]:
    apparent, apparent_se, df = over_imputations(found.apparent)
    # The average effect needs no correction. What a method finds for it is noise that all quantities share.
    noise = found.optimism[:, [rules.TREAT_ALL]], (crossed - apparent)[:, [rules.TREAT_ALL]]
    optimism = found.optimism - rules.response_to_shift(apparent[:, rules.SHARE]) * noise[0]
    crossed = crossed - rules.response_to_shift(crossed[:, rules.SHARE]) * noise[1]
    # The share that this rule treats is known, so it should not matter that refitted rules treat another.
    share, overall = apparent[:, [rules.SHARE]], [rules.OVERALL, rules.BEYOND]
    crossed[:, overall] += 2 * (share - crossed[:, [rules.SHARE]]) * apparent[:, [rules.TREAT_ALL]]
    instability = found.instability.copy()
    instability[:, overall] = (2 * share * (1 - share)) ** 2 * instability[:, [rules.GAP]]
    # A rule that treats everyone or nobody is one of the two plain strategies, and needs no correction.
    settled = np.zeros(apparent.shape, bool)
    settled[:, [rules.SHARE, rules.TREAT_ALL]] = settled[np.isin(apparent[:, rules.SHARE], (0, 1))] = True
    optimism, instability = (np.where(settled, 0.0, part) for part in (optimism, instability))
    crossed, crossed_se = np.where(settled, apparent, crossed), np.where(settled, apparent_se, crossed_se)
    optimism[np.isnan(apparent)], crossed[np.isnan(apparent)] = np.nan, np.nan
    methods = {
        "corrected": (apparent - optimism, np.hypot(apparent_se, found.optimism_se * ~settled)),
        "cross_fitted": (crossed, crossed_se),
    }
    columns, errors = {"apparent": apparent, "optimism": optimism}, {}
    for name, (value, se) in methods.items():
        # Given the rule, the people's noise is not all: the same people also chose the rule.
        errors[name] = np.where(np.isnan(value), np.nan, np.sqrt(se**2 + instability))
        limits = np.array(interval("", value, errors[name], df))
        limits[..., rules.SHARE] = limits[..., rules.SHARE].clip(0, 1)
        columns |= {name: value, f"{name}_lower": limits[0], f"{name}_upper": limits[1]}
    leading = {"estimate": columns[headline], "se": errors[headline]}
    leading |= {side: columns[f"{headline}_{side}"] for side in ("lower", "upper")}
    return {name: values.ravel() for name, values in (leading | columns).items()}


def _group_notes(table: pd.DataFrame, share_in_folds: float) -> list[str]:
    apparent = table["apparent"]
    share, notes = apparent["share_treated"], []
    if share in (0, 1):
        notes.append(
            f"the rule treats {'everyone' if share else 'nobody'}, so one group is empty and there is no gap."
        )
    elif np.isnan(apparent["gap"]):
        notes.append("one group lacks people of one arm, so it has no effect and there is no gap.")
    elif np.isnan(apparent["gap_within_trials"]):
        notes.append(
            "the rule treats whole trials, so its gap cannot be told from the differences between trials."
        )
    elif abs(apparent["gap"] - apparent["gap_within_trials"]) > np.nanmax([table["se"]["gap"], 0]) > 0:
        notes.append(
            "part of the gap lies between trials. gap_within_trials compares people of one trial only."
        )
    if abs(share - share_in_folds) > _UNSTABLE:
        notes.append(
            f"the rule is unstable: refitted without a fold, it treats {share_in_folds:.0%} of people."
        )
    for column, source in (("corrected", "resample"), ("cross_fitted", "fold")):
        if lost := table.index[apparent.notna() & table[column].isna()].tolist():
            notes.append(
                f"no {source}'s rule forms these groups again, so they may be chance, and there is no "
                f"{column.replace('_', '-')} {', '.join(lost)}."
            )
    return notes
