"""A look at the pooled data, trial by trial, before any model is fitted."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.data.arms import Arms
from metamob_bayes.data.coded import CodedTable
from metamob_bayes.data.coding import learn_coding
from metamob_bayes.data.columns import Codes, Floats, Mask
from metamob_bayes.data.flags import (
    Flag,
    flag_imbalance,
    flag_labels,
    flag_location,
    flag_outcome_sd,
    flag_scale,
    flag_spellings,
    flag_trials,
    flag_two_codes,
    is_code,
    is_numbering,
    recoding,
    suspect_codes,
)
from metamob_bayes.data.labels import match_labels, number_in
from metamob_bayes.data.privacy import FEWEST_FOR_A_MEAN
from metamob_bayes.data.roles import Roles
from metamob_bayes.data.summaries import Spread, balance_by_trial, spread_by_trial
from metamob_bayes.display import plot_of
from metamob_bayes.errors import InputError

_FEWEST_PEOPLE = 4
"""Two in each arm are the least that can show any variation."""
_MOST_TRIALS, _FIRST_TRIALS = 30, 10
"""Of many trials, only the first few and those that are flagged are printed."""


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """Tables by trial, and flags. Rows are counted without weights.

    Attributes:
        trials: Rows, arm sizes, and a summary of the outcome.
        missing: The share of missing values in the outcome and in each covariate.
        balance: Treated minus control for each covariate, in SDs of the trial.
        ranges: Count, mean, SD, minimum and maximum of each numeric column, indexed by column and trial.
        flags: What needs a look.
    """

    arms: Arms
    trials: pd.DataFrame
    missing: pd.DataFrame
    balance: pd.DataFrame
    ranges: pd.DataFrame
    flags: tuple[Flag, ...]

    def plot(self, ax: Any = None, kind: str = "arms") -> Any:
        """Draw the trials' "arms", the covariates' "balance", or what is "missing", on axes, which are returned."""
        return plot_of(self, ax, kind=kind)

    @property
    def _flagged(self) -> Mask:
        return self.trials.index.isin({name for flag in self.flags for name in flag.trials})

    def __repr__(self) -> str:
        findings = [f"  - {flag.message}" for flag in self.flags]
        shown = (
            self._flagged | (np.arange(len(self.trials)) < _FIRST_TRIALS) | (len(self.trials) <= _MOST_TRIALS)
        )
        others = self.trials["rows"][~shown]
        rest = f"and {len(others):,} more, none flagged, of {others.min():,} to {others.max():,} rows: see .trials"
        return "\n".join(
            [
                f"Audit by trial (treated: {self.arms.treated}; control: {self.arms.control})",
                "",
                self.trials[shown].to_string(float_format="{:.4g}".format, na_rep="-"),
                *[rest] * (not shown.all()),
                "",
                "Flags:" if findings else "No flags.",
                *findings,
                "",
                "More by trial: .missing, .balance and .ranges",
            ]
        )


def audit_table(coded: CodedTable, roles: Roles, arms: Arms) -> Audit:
    named = coded.trial.codes >= 0
    trial, names = coded.trial.codes[named], coded.trial.levels
    treated, outcome = coded.treated[named], coded.outcome.values[named]
    index = pd.Index(names, name="trial")
    rows = np.bincount(trial)

    spreads = {roles.outcome: spread_by_trial(outcome, trial, len(names))}
    missing = {roles.outcome: 1 - spreads[roles.outcome].count / rows}
    balance = {}
    trials = _trial_table(coded, spreads[roles.outcome]).set_axis(index)
    flags = list(_design_flags(coded, roles, trials, spreads[roles.outcome]))
    if coded.outcome.family in ("gaussian", "poisson"):
        flags += _code_flags(roles.outcome, suspect_codes(outcome), outcome, trial, names)
        if np.isin(outcome[~np.isnan(outcome)], (0, 1, 2)).all():
            flags += flag_two_codes(roles.outcome, names, spreads[roles.outcome])
    for name in (roles.trial, roles.treatment):
        flags += flag_spellings(coded.frame[name])
    if len(arms.treated_labels) > 1:
        arm = match_labels(coded.frame[roles.treatment], (arms.control, *arms.treated_labels))
        flags += _label_code_flags(roles.treatment, arm.levels, arm.as_floats()[named], trial, names)

    for name in coded.frame.columns.drop(list(roles.by_column())):
        try:
            coding, values = learn_coding(name, coded.frame[name])
        except InputError as error:
            flags.append(Flag("unusable", name, (), str(error)))
            continue
        values = values[named]
        spread = spread_by_trial(values, trial, len(names))
        missing[name] = 1 - spread.count / rows
        balance[name], z = balance_by_trial(coding, values, treated, trial, len(names))
        finding = f"{name!r} was not recorded. Leave the column out, or impute it with mb.impute."
        flags += flag_trials("absent", name, names, spread.count == 0, finding)
        flags += flag_imbalance(name, names, z)
        if coding.kind == "numeric":
            spreads[name] = spread
            flags += _number_flags(name, values, spread, trial, names)
        else:
            flags += flag_spellings(coded.frame[name])
            flags += flag_labels(coding, names, values, trial)
            flags += _label_code_flags(name, coding.levels, values, trial, names)
    flags = [flag for flag in flags if flag.kind != "missing-code" or flag.column not in coded.trusted]

    return Audit(
        arms=arms,
        trials=trials,
        missing=pd.DataFrame(missing, index=index),
        balance=pd.DataFrame(balance, index=index),
        ranges=pd.concat(
            {name: _ranges(spread, index) for name, spread in spreads.items()}, names=["column"]
        ),
        flags=tuple(flags),
    )


def _trial_table(coded: CodedTable, outcome: Spread) -> pd.DataFrame:
    def total(values: Floats) -> Codes:
        sums = np.bincount(coded.trial.codes + 1, np.nan_to_num(values))
        return sums[1:].astype(np.intp)

    rows = total(np.ones_like(coded.treated))
    table = pd.DataFrame({"rows": rows, "control": total(1 - coded.treated), "treated": total(coded.treated)})
    table["missing_outcome"] = rows - outcome.count
    if coded.outcome.family == "gaussian":
        return table.assign(outcome_mean=outcome.mean, outcome_sd=outcome.sd)
    events = coded.outcome.values if coded.outcome.event is None else coded.outcome.event
    return table.assign(events=total(np.where(np.isnan(coded.outcome.values), 0.0, events)))


def _design_flags(coded: CodedTable, roles: Roles, trials: pd.DataFrame, outcome: Spread) -> Iterator[Flag]:
    names, codes = coded.trial.levels, coded.trial.codes
    if nameless := np.count_nonzero(codes < 0):
        message = f"{roles.trial!r} is missing in {nameless:,} of the rows, which every model leaves out."
        yield Flag("no-trial", roles.trial, (), message)
    observed = outcome.count > 0
    finding = f"the outcome {roles.outcome!r} was not recorded. Drop the trial before fitting."
    yield from flag_trials("absent", roles.outcome, names, ~observed, finding)

    usable = (codes >= 0) & ~np.isnan(coded.outcome.values)
    arms = spread_by_trial(coded.treated[usable], codes[usable], len(names))
    finding = "only one arm has outcomes, so there is no comparison within the trial."
    yield from flag_trials(
        "one-arm", roles.treatment, names, observed & ~(arms.lowest < arms.highest), finding
    )

    finding = (
        f"fewer than {_FEWEST_PEOPLE} people have outcomes, which adds next to nothing. "
        "Check that this is no mistyped name; if not, small centres can be merged."
    )
    yield from flag_trials("tiny", roles.trial, names, observed & (outcome.count < _FEWEST_PEOPLE), finding)

    if coded.outcome.family == "gaussian":
        yield from flag_outcome_sd(roles.outcome, names, outcome)
        yield from flag_location(roles.outcome, names, outcome)
        finding = f"{roles.outcome!r} has the same value for everyone. Check how it was entered."
        yield from flag_trials("constant-outcome", roles.outcome, names, outcome.sd == 0, finding)
        return
    events, column = trials["events"].to_numpy(), roles.response
    # Reports repeat the flags, and of a tiny trial these two would give the outcomes.
    enough = outcome.count >= FEWEST_FOR_A_MEAN
    finding = "so there is next to no information on the treatment effect."
    yield from flag_trials("no-events", column, names, enough & (events == 0), f"no events, {finding}")
    if coded.outcome.family == "binomial":
        everyone = enough & (events == outcome.count)
        yield from flag_trials("all-events", column, names, everyone, f"everyone had the event, {finding}")


def _number_flags(
    name: str, values: Floats, spread: Spread, trial: Codes, names: tuple[str, ...]
) -> Iterator[Flag]:
    if is_numbering(values, trial):
        return
    if codes := suspect_codes(values):
        yield from _code_flags(name, codes, values, trial, names)
        # The codes would otherwise show a second time, as a scale that differs.
        values = np.where(np.isin(values, codes), np.nan, values)
        spread = spread_by_trial(values, trial, len(names))
    observed = values[~np.isnan(values)]
    if np.isin(observed, (0, 1, 2)).all():
        yield from flag_two_codes(name, names, spread)
    # The SD and mean of a column with two values follow its prevalence, not its units.
    elif np.any((observed > observed.min()) & (observed < observed.max())):
        yield from flag_scale(name, names, spread)


def _label_code_flags(
    name: str, levels: tuple[str, ...], values: Floats, trial: Codes, names: tuple[str, ...]
) -> Iterator[Flag]:
    numbers = np.array([np.nan if (number := number_in(level)) is None else number for level in levels])
    codes = suspect_codes(numbers)
    if any(number_in(level) is None for level in levels):
        codes = [number for number, level in zip(numbers.tolist(), levels, strict=True) if is_code(level)]
    if codes:
        rows = np.append(numbers, np.nan)[np.nan_to_num(values, nan=-1).astype(np.intp)]
        yield from _code_flags(name, codes, rows, trial, names)


def _code_flags(
    name: str, codes: list[float], values: Floats, trial: Codes, names: tuple[str, ...]
) -> Iterator[Flag]:
    for code in codes:
        finding = (
            f"{name!r} has the value {code:g}, far from its other values. If that means missing, mark it so "
            f"({recoding(name, [code])} of read_ipd, or --recode {name}={code:g}:NA)."
        )
        where = np.bincount(trial[values == code], minlength=len(names)) > 0
        yield from flag_trials("missing-code", name, names, where, finding)


def _ranges(spread: Spread, index: pd.Index) -> pd.DataFrame:
    columns = {
        "n": spread.count,
        "mean": spread.mean,
        "sd": spread.sd,
        "min": spread.lowest,
        "max": spread.highest,
    }
    return pd.DataFrame(columns, index=index)
