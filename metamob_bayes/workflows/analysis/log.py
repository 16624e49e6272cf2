"""Running steps so that one which fails is recorded, and the others go on."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, TypeVar

from metamob_bayes.errors import FitError, MetamobError
from metamob_bayes.models.result import Model
from metamob_bayes.notices import collecting_warnings
from metamob_bayes.numerics.batches import raise_if_stopped
from metamob_bayes.workflows.analysis.result import STEPS

Value = TypeVar("Value")


@dataclass
class Log:
    progress: bool
    results: dict[str, Any] = field(default_factory=dict)
    not_run: dict[str, str] = field(default_factory=dict)
    failed: list[str] = field(default_factory=list)
    warnings: dict[str, tuple[str, ...]] = field(default_factory=dict)
    _lock: Lock = field(default_factory=Lock)
    _count: int = 0

    def step(self, name: str, work: Callable[..., Any], *needs: str, unless: str | None = None) -> Any | None:
        """`work` of the results of the steps that it `needs`, `unless` there is a reason not to run it."""
        raise_if_stopped()
        lacking = [STEPS[other] for other in needs if self.results[other] is None]
        self.results[name] = None
        if unless or lacking:
            self.not_run[name] = unless or f"It needs the step {lacking[0]!r}."
            self._ended(name, "left out")
            return None
        with collecting_warnings() as said:
            try:
                self.results[name] = _settled(work(*(self.results[other] for other in needs)))
            except MetamobError as error:
                self._fail(name, str(error))
            except Exception as error:  # noqa: BLE001  A fault in one step must not cost the others' minutes.
                self._fail(name, f"It met a fault in metamob-bayes ({type(error).__name__}: {error}).")
        if said:
            self.warnings[name] = tuple(said)
        self._ended(
            name, "could not be done. The report gives the reason." if name in self.failed else "done"
        )
        return self.results[name]

    def _fail(self, name: str, reason: str) -> None:
        self.not_run[name] = reason
        self.failed.append(name)

    def _ended(self, name: str, how: str) -> None:
        from tqdm import tqdm  # It keeps the line clear of other steps' bars.

        with self._lock:
            self._count += 1
            if self.progress:
                tqdm.write(f"[{self._count}/{len(STEPS)}] {STEPS[name]}: {how}", sys.stderr)


def in_order(by_step: Mapping[str, Value]) -> dict[str, Value]:
    """Steps that run side by side end in any order."""
    return {name: by_step[name] for name in STEPS if name in by_step}


def _settled(result: Any) -> Any:
    """No finding may rest on a fit that did not converge."""
    if isinstance(result, Model) and not result.converged:
        raise FitError("The fit did not converge. Try fewer covariates.")
    return result
