"""The library's warnings. Python's filters belong to the whole process, so threads cannot each set their own."""

import contextlib
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

_collected: ContextVar[dict[str, None] | None] = ContextVar("collected", default=None)


def warn(text: str, stacklevel: int) -> None:
    if (texts := _collected.get()) is None:
        warnings.warn(text, stacklevel=stacklevel + 1)
    else:
        texts[text] = None


@contextlib.contextmanager
def collecting_warnings() -> Iterator[dict[str, None]]:
    """Those of this thread and of its batches are not shown. Each text becomes a key of what is yielded."""
    texts: dict[str, None] = {}
    token = _collected.set(texts)
    try:
        yield texts
    finally:
        _collected.reset(token)
