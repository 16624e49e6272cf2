"""How results print and plot. The report layer registers each kind, since it comes after them all."""

import functools
from typing import Any


@functools.singledispatch
def summary_of(result: object) -> str:
    raise NotImplementedError


@functools.singledispatch
def equation_of(result: object, digits: int, latex: bool) -> str:
    raise NotImplementedError


@functools.singledispatch
def plot_of(result: object, ax: Any, **options: Any) -> Any:
    raise NotImplementedError


class Displayed:
    """A result that prints as its summary and has a plot. A dataclass must pass `repr=False`."""

    def __repr__(self) -> str:
        return summary_of(self)

    def plot(self, ax: Any = None) -> Any:
        """Draw the main result on matplotlib axes, which are returned."""
        return plot_of(self, ax)
