"""Numbers and tables as plain text."""

import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

WIDTH = 100
MOST_ROWS = 30


def decimals_for(scale: float) -> int:
    """Enough decimals to show two digits of `scale`, such as a standard error."""
    return max(0, 1 - math.floor(math.log10(scale))) if scale > 0 else 2


def fixed(value: float, decimals: int) -> str:
    return f"{value:z.{decimals}f}" if decimals <= 8 and abs(value) < 1e12 else f"{value:.3g}"


def span(lower: float, upper: float, decimals: int) -> str:
    return f"{fixed(lower, decimals)} to {fixed(upper, decimals)}"


def short(ratio: float) -> str:
    """A positive number, to at least two digits."""
    return f"{ratio:.2f}" if 0.1 <= ratio < 10 else f"{ratio:.0f}" if 10 <= ratio < 1e5 else f"{ratio:.2g}"


def short_ratio(log_ratio: float) -> str:
    """Capped where the exponential would overflow."""
    return short(math.exp(min(log_ratio, 700)))


def count(people: float) -> str:
    return f"{people:,.0f}" if float(people).is_integer() else f"{people:,.1f}"


def plural(number: float, noun: str) -> str:
    return f"{count(number)} {noun}{'s' * (number != 1)}"


def percent(share: float) -> str:
    """0% means never, and 100% always."""
    return "<1%" if 0 < share <= 0.005 else ">99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}" if p < 0.1 else f"p = {p:.2f}"


def p_cell(p: float, missing: str = "") -> str:
    """For a table's column of p-values."""
    return missing if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def some(items: Sequence[str], most: int = 10) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def table(header: Sequence[str], rows: Iterable[Sequence[str]], left: Sequence[int] = (0,)) -> list[str]:
    """Aligned lines. Columns are set flush right, but for those at the positions in `left`."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if position in left else cell.rjust(width)
            for position, (cell, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in lines
    ]


def paragraphs(*blocks: list[str]) -> str:
    return "\n\n".join("\n".join(block) for block in blocks if block)


def wrapped(*sentences: str) -> list[str]:
    return [
        line
        for sentence in sentences
        for line in textwrap.wrap(
            sentence, WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
        )
    ]


def long_table(header: Sequence[str], rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> list[str]:
    """`table`, cut short after `MOST_ROWS`."""
    hidden = len(rows) - MOST_ROWS
    return table(header, rows[:MOST_ROWS], left) + [f"and {hidden} more"] * (hidden > 0)


def noted(notes: Iterable[str]) -> list[str]:
    return wrapped(*(f"Note: {note}" for note in notes))


def row_counts(by_name: Mapping[Any, int]) -> str:
    """The largest first. The brackets keep a count apart from a name that is a number."""
    ranked = sorted(by_name.items(), key=lambda entry: -entry[1])
    return some([f"{name} ({plural(number, 'row')})" for name, number in ranked])


def untested_lines(reasons: Mapping[str, str]) -> list[str]:
    return [f"{name} was not tested: {reason}." for name, reason in reasons.items()]


def plain_rule(rule: str) -> str:
    return rule.replace(" <= ", " \N{LESS-THAN OR EQUAL TO} ")
