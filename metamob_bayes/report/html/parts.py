"""What a page is made of. All of it is plain text, which the template escapes."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from metamob_bayes.report import formatting
from metamob_bayes.report.drawing import off_screen

# Text stays text, so that the browser finds a font for any script. The salt makes the picture repeatable.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "metamob", "font.size": 9}


class Finding(NamedTuple):
    headline: str
    detail: str = ""
    caution: bool = False


class Table(NamedTuple):
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Sequence[int] = (0,)
    """The columns of words. The others hold numbers."""


class Picture(NamedTuple):
    caption: str
    source: str


@dataclass
class Section:
    """`steps` are those whose warnings, reasons for not running and full summaries belong here."""

    title: str
    steps: Sequence[str]
    blocks: list[str | Table | Picture | list[str]] = field(default_factory=list)

    def add(self, *blocks: str | Table | Picture | list[str]) -> None:
        self.blocks += filter(None, blocks)


def picture(caption: str, plot: Callable[[], Any]) -> Picture:
    """In the library's own style, whatever the user's settings of matplotlib."""
    from matplotlib import style

    drawn = io.BytesIO()
    with off_screen(), style.context(["default", _STYLE]), warnings.catch_warnings(action="ignore"):
        plot().figure.savefig(drawn, format="svg", metadata={"Date": None, "Creator": None})
    return Picture(caption, f"data:image/svg+xml;base64,{base64.b64encode(drawn.getvalue()).decode()}")


def sentences(*parts: str | None) -> str:
    return " ".join(filter(None, parts))


def joined(items: Iterable[str], most: int = 6) -> str:
    names = list(items)
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def percent(share: float) -> str:
    """In words, for a sentence."""
    return (
        "-" if math.isnan(share) else formatting.percent(share).replace("<", "under ").replace(">", "over ")
    )


def chance(share: float) -> str:
    """Draws never show that something is certain."""
    return percent(min(max(share, 0.001), 0.999))
