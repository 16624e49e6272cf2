"""Loaded models. Each is its original's class, with stored results and without what only the rows can give.

So the code that predicts and plots is the original's. A `Part` stands in wherever that code reaches for an
object that holds more than a file does.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, ClassVar, NoReturn, TypeVar

import pandas as pd

from metamob_bayes.errors import InputError
from metamob_bayes.models.arguments import require_number
from metamob_bayes.models.mixed import MixedModel
from metamob_bayes.models.posterior.result import Posterior
from metamob_bayes.models.risk import FirstStage, RiskModel
from metamob_bayes.models.tree import Tree
from metamob_bayes.workflows.saving.archive import Content
from metamob_bayes.workflows.saving.values import describe_value, rebuild_value

DIGITS = range(1, 18)
STRATA = 4
Kind = TypeVar("Kind", bound="Loaded")


class RowsNeededError(InputError, AttributeError):
    """Also an AttributeError, so that `hasattr` and `copy` can ask."""


def rows_needed(what: str = "This", way: str = "Use the original fit, or fit the model again") -> InputError:
    return RowsNeededError(f"{what} needs the participants' rows, which a saved model does not hold. {way}.")


def refusing(name: str) -> Any:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise rows_needed(name)

    return refuse


class Part(SimpleNamespace):
    """What a file keeps of a larger object."""

    def __getattr__(self, name: str) -> Any:
        raise rows_needed()


class Counted(Part):
    """Imputations, of which only the number is kept."""

    def __len__(self) -> int:
        return int(self.count)

    __getitem__ = refusing("An imputation")


class Loaded:
    """What all loaded objects share."""

    _stored: ClassVar[tuple[str, ...]] = ()
    _saved: Content
    _library_version: str

    @classmethod
    def _of(cls: type[Kind], saved: Content, version: str, **attributes: Any) -> Kind:
        """Not through the constructor, whose checks are of a fresh fit."""
        loaded = object.__new__(cls)
        vars(loaded).update(attributes, _saved=saved, _library_version=version)
        # Any fault in the file shows now, and not on first use.
        rebuild_value([*saved["results"].values(), saved["summary"], saved["unavailable"]["items"]])
        return loaded

    def __repr__(self) -> str:
        return str(self._saved["summary"])

    def __setattr__(self, name: str, value: object) -> None:
        raise dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}")

    def __getattr__(self, name: str) -> Any:
        if isinstance(entry := getattr(type(self), name, None), property) and entry.fget:
            return entry.fget(self)  # Its own error, which Python dropped on the way here.
        if name.startswith("_") and not name.startswith("__"):
            raise rows_needed()
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    @property
    def library_version(self) -> str:
        """The release of metamob-bayes that fitted and saved it."""
        return self._library_version

    def _result(self, name: str) -> Any:
        if name in self._saved["results"]:
            return rebuild_value(self._saved["results"][name])
        absent = f"This file does not hold {name}. Fit and save the model again."
        raise InputError(rebuild_value(self._saved["unavailable"]).get(name, absent))


def storing(names: str) -> Callable[[type[Kind]], type[Kind]]:
    """The attributes that `save` reads from the original, and that the loaded class gives back."""

    def decorate(kind: type[Kind]) -> type[Kind]:
        kind._stored = (*kind._stored, *names.split())
        for name in names.split():
            setattr(kind, name, property(functools.partial(Loaded._result, name=name)))
        return kind

    return decorate


def describe_results(result: Any, kind: type[Loaded], **more: Callable[[], Any]) -> Content:
    """What the original refuses to give, such as the path of a fit that has none, is refused in the same words."""
    found, unavailable = {}, {}
    for name, get in (
        {name: functools.partial(getattr, result, name) for name in kind._stored} | more
    ).items():
        try:
            found[name] = describe_value(get())
        except InputError as error:
            unavailable[name] = str(error)
    return {"summary": repr(result), "results": found, "unavailable": describe_value(unavailable)}


class WithPrior(Loaded):
    """A prior is code, which a file does not hold."""

    @property
    def prior(self) -> Any:
        raise rows_needed("Fitting with the prior", "Use the original fit. To read the prior, use prior_text")

    @property
    def prior_text(self) -> Any:
        """The prior as it prints, or None."""
        return self._result("prior")


@storing("n left_out converged")
class LoadedFit(Loaded):
    """What loaded models and forests share."""

    refit, per_imputation = refusing("refit"), refusing("per_imputation")

    def _frame(self, new: object) -> pd.DataFrame:
        if new is None:
            raise rows_needed("Predicting for the fitted people", "Pass the people to predict for as new=")
        return super()._frame(new)  # type: ignore[misc]


@storing("method loglik sigma parameters separated tau0 tau1 rho dropped path pooling r_squared")
@storing("coefficients")
class LoadedModel(LoadedFit, WithPrior):
    def equation(self, *, digits: int = 3, latex: bool = False) -> str:
        require_number("digits", digits, DIGITS[0], DIGITS[-1], whole=True)
        return str(self._saved["equation"]["latex" if latex else "text"][int(digits) - 1])

    def _versions(self, new: object) -> Iterator[Any]:
        if new is None:
            self._frame(new)
        return super()._versions(new)  # type: ignore[misc]

    @property
    def _effect_unit(self) -> float:
        return float(self._saved["effect_unit"])


@storing("average_effect covariance trials")
class LoadedMixedModel(LoadedModel, MixedModel):
    def wald_test(self, terms: Sequence[str] | None = None) -> Any:
        if terms is not None:
            raise rows_needed("A test of chosen terms")
        return self._result("wald_test")


class LoadedFirstStage(LoadedMixedModel, FirstStage):
    pass


class WithStrata(Loaded):
    def strata(self, count: int = STRATA) -> Any:
        if count != STRATA:
            raise rows_needed(
                f"strata({count!r})", f"Only strata({STRATA}) was saved: use that, or the original"
            )
        return self._result("strata")


class LoadedRiskModel(LoadedMixedModel, WithStrata, RiskModel):
    pass


@storing("splits subgroups test untested absent rounds pruned")
class LoadedTree(LoadedModel, Tree):
    pass


@storing("n method interactions coefficients first_stage average_effect subgroups trials heterogeneity")
@storing("tau0 tau1 rho sigma draws diagnostics checks divergences converged")
class LoadedPosterior(WithPrior, WithStrata, Posterior):
    to_arviz, idata = refusing("to_arviz"), property(refusing("idata"))

    @property
    def _effect_draws(self) -> dict[int, Any]:
        return dict(enumerate(self._saved["effect_draws"]))
