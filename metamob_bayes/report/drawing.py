"""What all plots share. matplotlib is slow to import, so that waits until something is drawn."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from metamob_bayes.errors import InputError

BLUE, VERMILION, GREY = "#0072B2", "#D55E00", "#B0B0B0"
"""From Okabe and Ito's palette, which colour-blind readers can tell apart."""
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
"""For any text with a user's names in it, where a dollar sign would otherwise start a formula."""
_unseen = ContextVar("unseen", default=False)


def axes(ax: Any, height: float, width: float = 7) -> Any:
    """The given axes, or new ones, by default as wide as a journal's page. Sizes are in inches."""
    if ax is None:
        ax = _figure_maker()(figsize=(width, height), layout="constrained").subplots()
    if not hasattr(ax, "spines"):
        raise InputError(f"{ax!r} is not a matplotlib axes. Give a plot's other arguments by name.")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _figure_maker() -> Any:
    if _unseen.get():
        from matplotlib.figure import Figure

        return Figure
    from matplotlib import pyplot as plt

    return plt.figure


@contextlib.contextmanager
def off_screen() -> Iterator[None]:
    """New axes are then kept from pyplot, so that no window opens and no notebook shows them."""
    token = _unseen.set(True)
    try:
        yield
    finally:
        _unseen.reset(token)
