"""Whether an argument is a fit that a function can take."""

from types import UnionType

from metamob_bayes.errors import InputError
from metamob_bayes.models.result import Model
from metamob_bayes.models.risk import FirstStage
from metamob_bayes.models.tree import Tree


def require_fit(function: str, fit: object, kind: type | UnionType = Model) -> None:
    if not isinstance(fit, kind):
        wanted, makers = (
            ("a tree", "metamob")
            if kind is Tree
            else ("a fitted model or tree", "mixed_model, effect_model, risk_model or metamob")
        )
        has_fit = isinstance(getattr(fit, "fit", None), kind)
        way = "Instead, pass its .fit" if has_fit else f"Pass the result of {makers}"
        raise InputError(f"{function} needs {wanted}, not a value of type {type(fit).__name__}. {way}.")
    if isinstance(fit, FirstStage):
        raise InputError(f"A first stage is blind to the arms. {function} needs its risk model.")
