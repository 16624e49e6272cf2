"""Running steps so that one which fails is recorded, and the others go on."""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from metamob_bayes.errors import FitError, MetamobError
from metamob_bayes.models.result import Model
from metamob_bayes.workflows.analysis.result import STEPS


@dataclass
class Log:
    progress: bool
    results: dict[str, Any] = field(default_factory=dict)
    not_run: dict[str, str] = field(default_factory=dict)
    failed: list[str] = field(default_factory=list)
    warnings: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def step(self, name: str, work: Callable[..., Any], *needs: str, unless: str | None = None) -> Any | None:
        """`work` of the results of the steps that it `needs`, `unless` there is a reason not to run it."""
        lacking = [STEPS[other] for other in needs if self.results[other] is None]
        self.results[name] = None
        if unless or lacking:
            self.not_run[name] = unless or f"It needs the step {lacking[0]!r}."
            return None
        self._say(f"[{len(self.results)}/{len(STEPS)}] {STEPS[name]}")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                self.results[name] = _settled(work(*(self.results[other] for other in needs)))
            except MetamobError as error:
                self._fail(name, str(error))
            except Exception as error:  # noqa: BLE001  A fault in one step must not cost the others' minutes.
                self._fail(name, f"It met a fault in metamob-bayes ({type(error).__name__}: {error}).")
        if said := dict.fromkeys(str(one.message) for one in caught if one.category is UserWarning):
            self.warnings[name] = tuple(said)
        return self.results[name]

    def _fail(self, name: str, reason: str) -> None:
        self.not_run[name] = reason
        self.failed.append(name)
        self._say("  This could not be done. The report gives the reason.")

    def _say(self, line: str) -> None:
        if self.progress:
            sys.stderr.write(f"{line}\n")


def _settled(result: Any) -> Any:
    """No finding may rest on a fit that did not converge."""
    if isinstance(result, Model) and not result.converged:
        raise FitError("The fit did not converge. Try fewer covariates.")
    return result
