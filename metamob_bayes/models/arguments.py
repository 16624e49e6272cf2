"""Checks on the arguments of the public fits."""

import difflib
import math
from collections.abc import Collection, Sequence
from numbers import Real

from metamob_bayes.errors import InputError


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        close = difflib.get_close_matches(str(value).lower(), choices, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise InputError(
            f"{name}={value!r} is not available. Choose one of {', '.join(map(repr, choices))}.{hint}"
        )


BENEFIT_SIGNS = {"lower": -1, "higher": 1, "later": -1, "sooner": 1}
"""The sign of an effect that is a benefit. Effects on survival are effects on the risk of the event."""


def benefit_sign(better: str, family: str) -> int:
    if family == "survival" and better in ("lower", "higher"):
        raise InputError(
            f"For survival, better={better!r} could mean the time or the risk, which are opposites. Give "
            "better='later' for an event to avoid, such as death, or better='sooner' for one such as recovery."
        )
    require_choice("better", better, ("later", "sooner") if family == "survival" else ("lower", "higher"))
    return BENEFIT_SIGNS[better]


def direction_options(family: str) -> str:
    ways = ("later", "sooner") if family == "survival" else ("lower", "higher")
    return "better={!r} or better={!r}".format(*ways)


def require_number(
    name: str,
    value: object,
    lowest: float,
    highest: float = math.inf,
    *,
    whole: bool = False,
    reason: str = "",
) -> None:
    usable = isinstance(value, Real) and not isinstance(value, bool) and lowest <= float(value) <= highest
    if not usable or (whole and not float(value).is_integer()):  # type: ignore[arg-type]
        span = f"of at least {lowest:g}" if highest == math.inf else f"from {lowest:g} to {highest:g}"
        because = f" ({reason})" if reason else ""
        raise InputError(f"{name}={value!r} must be a {'whole ' * whole}number {span}{because}.")


def require_batch(seed: int, workers: int | None) -> None:
    require_number("seed", seed, 0, whole=True)
    if workers is not None:
        require_number("workers", workers, 1, 1024, whole=True)


def require_period_end(time: float, ends: Sequence[float]) -> None:
    if time not in ends:
        way = (
            f"must be the end of a survival period: one of {list(ends)}"
            if ends
            else "is for survival outcomes"
        )
        raise InputError(f"time={time!r} {way}.")


def require_scale(scale: str, has_ratio: bool) -> None:
    require_choice("scale", scale, ("link", "standardized", "difference", *("ratio",) * has_ratio))


def require_threshold(
    threshold: float, scale: str | None, *, is_risk: bool, fixed_scale: bool = False
) -> None:
    """Refuse one that no effect on that scale can reach."""
    if scale == "ratio" and threshold <= 0:
        raise InputError(
            f"threshold={threshold:g} is no ratio. Give one above 0, where 1 is no effect, or change scale=."
        )
    if scale == "difference" and is_risk and abs(threshold) >= 1:
        raise InputError(
            f"threshold={threshold:g} is no difference in risk, which lies between -1 and 1. For percentage points, "
            f"give {threshold / 100:g}."
            + " For a ratio or its log, use scale='ratio' or scale='link'."
            * (not fixed_scale)
        )


def harm_message(threshold: float, better: str, *, is_ratio: bool = False) -> str | None:
    """If the threshold lies on the side of harm, its sign has probably slipped."""
    if (threshold - is_ratio) * BENEFIT_SIGNS[better] >= 0:
        return None
    return (
        f"With better={better!r}, threshold={threshold:g} also takes in people who are predicted to be harmed. "
        "A threshold is an effect of treatment against control, so a benefit of that size is "
        f"threshold={f'{1 / threshold:.4g}' if is_ratio else f'{-threshold:g}'}."
    )


def assumed_sign(threshold: float, neutral: float) -> int:
    """Where `better` was left out. Lower is then better, unless the threshold casts doubt on that."""
    if threshold > neutral:
        raise InputError(
            f"threshold={threshold:g} is a rise with treatment, but without better= a fall is the benefit. Say "
            "which is good: better='higher' or 'lower', or for survival 'sooner' or 'later'."
        )
    return -1
