"""Individual participant data from several trials, with the role of each column."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from metamob_bayes.data.arms import Arms, learn_arms
from metamob_bayes.data.audit import Audit, audit_table
from metamob_bayes.data.coded import CodedTable
from metamob_bayes.data.columns import as_names, column_of, refuse_duplicates, unknown_column, with_text_names
from metamob_bayes.data.labels import Labels, cells_of, labels_of
from metamob_bayes.data.outcomes import learn_outcome
from metamob_bayes.data.roles import Roles, offset_terms, weights_of
from metamob_bayes.errors import InputError

MAX_ROWS = 5_000_000
MAX_TRIALS = 1_000


@dataclass(frozen=True, init=False, repr=False, eq=False)
class IPD:
    """One row per participant, checked and frozen.

    Args:
        frame: The table. It is copied, so later edits do not reach the IPD.
        trial: The column that names each person's trial or centre.
        treatment: The column of arms.
        outcome: The outcome column; for survival, the period of the event or of last follow-up.
        family: "gaussian", "binomial", "poisson" or "survival". Left out, it is survival with `event`,
            poisson with `exposure`, binomial for two values, and otherwise gaussian.
        control: The control arm's label, unless the arms are 0/1 or False/True. All other arms count
            as treated.
        event: For survival, the column that tells events from censoring.
        weights: A column of frequency weights.
        offset: A column added to the linear predictor.
        exposure: For counts, a column of time at risk; its log is added to the offset.
        event_value: The label that counts as an event, unless the values are 0/1, yes/no or true/false.
        periods: For survival, cut points that group times into (0, c1], (c1, c2], ...
        trusted: Columns whose values are all real, even one such as 999 that looks like a code for missing.
    """

    roles: Roles
    arms: Arms
    _coded: CodedTable

    def __init__(
        self,
        frame: pd.DataFrame,
        *,
        trial: str,
        treatment: str,
        outcome: str,
        family: str | None = None,
        control: object = None,
        event: str | None = None,
        weights: str | None = None,
        offset: str | None = None,
        exposure: str | None = None,
        event_value: object = None,
        periods: Sequence[float] | None = None,
        trusted: Sequence[str] = (),
    ) -> None:
        roles = Roles(trial, treatment, outcome, event, weights, offset, exposure)
        frame = _snapshot(frame, roles)
        trials = _trials(frame[trial])
        arms, treated = learn_arms(frame[treatment], control)
        coded = CodedTable(
            frame=frame,
            trial=trials,
            treated=treated,
            outcome=learn_outcome(frame, roles, family, event_value, periods),
            weight=weights_of(frame, roles),
            offset_terms=offset_terms(frame, roles),
            trusted=[str(column_of(frame, name).name) for name in as_names(trusted)],
        )
        vars(self).update(roles=roles, arms=arms, _coded=coded)

    @property
    def frame(self) -> pd.DataFrame:
        """A fresh copy of the table, with labels as they were written. `audit` says which count as one."""
        return self._coded.frame.copy()

    @property
    def family(self) -> str:
        return self._coded.outcome.family

    @property
    def event_label(self) -> str | None:
        """The label that counts as 1, for binomial and survival outcomes."""
        return self._coded.outcome.event_label

    @property
    def period_ends(self) -> tuple[float, ...]:
        """The time at which each survival period ends; empty for other families."""
        return self._coded.outcome.period_ends

    def audit(self, columns: Sequence[str] | None = None) -> Audit:
        """Arm sizes, balance, ranges and missing values by trial, with flags for what needs a look.

        It covers the roles and `columns`, which by default are all the others.
        """
        coded = self._coded
        if columns is not None:
            names = as_names([*self.roles.by_column(), *as_names(columns)])
            coded = replace(coded, frame=pd.DataFrame({name: column_of(coded.frame, name) for name in names}))
        return audit_table(coded, self.roles, self.arms)

    def _recoded(self, coded: CodedTable, roles: Roles | None = None) -> IPD:
        """The same arms, with a table that needs no checks."""
        changed = object.__new__(IPD)
        vars(changed).update(roles=roles or self.roles, arms=self.arms, _coded=coded)
        return changed

    def __repr__(self) -> str:
        roles, (rows, columns) = self.roles, self._coded.frame.shape
        trials = len(self._coded.trial.levels)
        details = [self.family]
        if self.event_label is not None:
            details.append(f"event: {roles.response} = {self.event_label}")
        if self.period_ends:
            details.append(f"periods: {len(self.period_ends)}")
        lines = {
            "trial": roles.trial,
            "treatment": f"{roles.treatment} (treated: {self.arms.treated}; control: {self.arms.control})",
            "outcome": f"{roles.outcome} ({'; '.join(details)})",
            "weights": roles.weights,
            "offset": roles.offset,
            "exposure": roles.exposure,
        }
        title = f"IPD: {rows:,} rows, {columns:,} columns, {trials:,} trial{'s' * (trials != 1)}"
        return "\n".join([title, *(f"  {role:<10} {text}" for role, text in lines.items() if text)])


def too_many_rows() -> InputError:
    return InputError(
        f"The data have more than {MAX_ROWS:,} rows, which is the limit. "
        "Collapse identical rows and count them with weights=, or analyse a sample."
    )


def _snapshot(frame: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            f"IPD takes a pandas DataFrame, not a value of type {type(frame).__name__}. For a file, "
            "use read_ipd."
        )
    if len(frame) > MAX_ROWS:
        raise too_many_rows()
    if len(frame) == 0:
        raise InputError("The data are empty: they have no rows. Give one row for each participant.")
    frame = with_text_names(frame)
    names = frame.columns
    if not names.is_unique:
        refuse_duplicates(names.tolist())
    for name in roles.by_column():
        if name not in names:
            raise unknown_column(name, names.tolist())
    return frame.copy()


def _trials(column: pd.Series) -> Labels:
    advice = (
        "That is the limit on trials. Check that trial= names the trial, not the participant, "
        "or merge centres."
    )
    trials = labels_of(cells_of(column), MAX_TRIALS, advice)
    if not trials.levels:
        raise InputError(
            f"The trial column {column.name!r} has only missing values. Give each row its trial."
        )
    return trials
