"""An analysis's effects in a reader's terms."""

import math
from dataclasses import dataclass
from typing import Any

from metamob_bayes.data import IPD
from metamob_bayes.models.arguments import BENEFIT_SIGNS
from metamob_bayes.report.formatting import decimals_for, fixed, short_ratio
from metamob_bayes.workflows.analysis.result import Analysis

Row = Any
"""A table's row, as a Series or a dict."""
_LIMITS = ("lower", "upper")


def estimate_text(value: float, lower: float, upper: float, factor: float = 1.0) -> str:
    if math.isnan(value):
        return "-"
    if not math.isfinite(upper - lower):
        return f"{factor * value:z.3g}"
    decimals = decimals_for(factor * (upper - lower) / 4)
    limits = (
        fixed(one, decimals if round(one, decimals) or not one else min(decimals_for(abs(one)) - 1, 6))
        for one in (factor * lower, factor * upper)
    )
    return "{} ({} to {})".format(fixed(factor * value, decimals), *limits)


def cell(row: Row, name: str = "estimate", factor: float = 1.0) -> str:
    return estimate_text(row[name], row["lower"], row["upper"], factor)


def clear_sign(row: Row) -> int:
    """-1 or 1 if the interval lies on one side of zero, and otherwise 0."""
    return int(row["lower"] > 0) - int(row["upper"] < 0)


@dataclass(frozen=True)
class Words:
    ipd: IPD
    better: str | None
    ratio_name: str | None
    horizon: float | None

    @staticmethod
    def of(analysis: Analysis) -> "Words":
        fit = analysis.average or analysis.tree or analysis.effect_model or analysis.risk_model
        return Words(
            analysis.ipd, analysis.settings.better, *((fit.ratio_name, fit.horizon) if fit else (None, None))
        )

    @property
    def is_risk(self) -> bool:
        return self.ipd.family in ("binomial", "survival")

    @property
    def outcome(self) -> str:
        """What the treatment may raise or lower."""
        roles = self.ipd.roles
        if not self.is_risk:
            return f"the rate of {roles.outcome}" if self.ipd.family == "poisson" else roles.outcome
        label = "" if self.ipd.event_label in ("1", "True") else f" = {self.ipd.event_label}"
        return f"the risk of {roles.response}{label}"

    @property
    def measure(self) -> str:
        return self.ratio_name or "mean difference"

    @property
    def good_sign(self) -> int:
        return BENEFIT_SIGNS[self.better] if self.better else 0

    def number(self, value: float, width: float) -> str:
        """A value on the link scale, with the decimals that an interval so wide deserves."""
        return short_ratio(value) if self.ratio_name else fixed(value, decimals_for(width / 4))

    def span(self, lower: float, upper: float) -> str:
        return f"{self.limit(lower, upper - lower)} to {self.limit(upper, upper - lower)}"

    def limit(self, value: float, width: float) -> str:
        """With the digits that show on which side of no effect it lies."""
        text = self.number(value, width)
        if not value or float(text) != bool(self.ratio_name):
            return text
        return fixed(math.exp(value) if self.ratio_name else value, min(decimals_for(abs(value)) - 1, 6))

    def cell(self, row: Row) -> str:
        if math.isnan(row["effect"]):
            return "-"
        lower, upper = row["lower"], row["upper"]
        return f"{self.number(row['effect'], upper - lower)} ({self.span(lower, upper)})"

    def interval(self, row: Row) -> str:
        return self.cell(row).replace("(", "(95% interval ")

    def difference(self, row: Row) -> str:
        """A difference in the outcome itself, as a rule's effects are."""
        return cell(row, factor=100 if self.is_risk else 1) + " percentage points" * self.is_risk

    def level(self, value: float) -> str:
        return f"{value:.1%}" if self.is_risk else f"{value:.3g}"

    def absolute(self, row: Row) -> str:
        """For events, the sentence with each arm's risk or rate."""
        if self.ratio_name is None:
            return ""
        exposure = self.ipd.roles.exposure
        subject = (
            "risk" if self.is_risk else f"rate per unit of {exposure}" if exposure else "rate per person"
        )
        subject += "" if self.horizon is None else f" by time {self.horizon:g}"
        return (
            f"The {subject} is {self.level(row['control'])} without treatment and {self.level(row['treated'])} with "
            f"it: a difference of {self.difference(_difference_of(row))}."
        )

    def direction(self, sign: float) -> str:
        verdict = (
            ""
            if not self.better
            else ", which is a benefit"
            if sign * self.good_sign > 0
            else ", which is a harm"
        )
        return f"{'lowers' if sign < 0 else 'raises'} {self.outcome}{verdict}"

    @property
    def effect_header(self) -> list[str]:
        first = f"{self.measure.capitalize()} (95% interval)"
        if self.ratio_name is None:
            return [first, "Cohen's d"]
        noun = "Risk" if self.is_risk else "Rate"
        return [first, f"{noun}, control", f"{noun}, treated", "Difference" + ", points" * self.is_risk]

    def effect_cells(self, row: Row) -> list[str]:
        if self.ratio_name is None:
            return [self.cell(row), fixed(row["smd"], 2)]
        difference = cell(_difference_of(row), factor=100 if self.is_risk else 1)
        return [self.cell(row), self.level(row["control"]), self.level(row["treated"]), difference]


def _difference_of(row: Row) -> dict[str, float]:
    return {"estimate": row["difference"]} | {side: row[f"difference_{side}"] for side in _LIMITS}
