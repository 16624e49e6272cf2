"""Which node model an outcome gets, and how finely its random effects are integrated."""

import statistics

import jax
import jax.numpy as jnp
import numpy as np

from metamob_bayes.data import IPD, Sample
from metamob_bayes.errors import InputError
from metamob_bayes.families import CLOGLOG, GAUSSIAN, LOGIT, POISSON, Family, NodeModel
from metamob_bayes.models.arguments import require_choice, require_number

_BY_LINK = {"logit": LOGIT, "cloglog": CLOGLOG}
_LINKS = {
    "gaussian": {"identity": GAUSSIAN},
    "poisson": {"log": POISSON},
    "binomial": _BY_LINK,
    "survival": _BY_LINK,
}
FEW_EVENTS = 10
"""If the median trial has fewer events (or non-events) than this, Laplace's approximation is not trusted."""
_NODES = {1: 15, 2: 9}


def choose_family(ipd: IPD, link: str | None, node_model: NodeModel | None) -> NodeModel:
    if node_model is None:
        links = _LINKS[ipd.family]
        require_choice("link", link or next(iter(links)), links)
        return links[link or next(iter(links))]
    if not isinstance(node_model, NodeModel):
        raise InputError(
            f"node_model={node_model!r} is not a NodeModel. Wrap a function as NodeModel(function)."
        )
    if link is not None or ipd.family == "survival":
        raise InputError(
            "A node model sees one outcome a person, through its own link. Leave link= out, and make the IPD "
            "without event=."
        )
    return node_model


def check_residual(residual: str, family: NodeModel, outcome: str) -> None:
    require_choice("residual", residual, ("common", "by-trial"))
    if residual == "by-trial" and family is not GAUSSIAN:
        raise InputError(
            f"residual='by-trial' is for continuous outcomes, and {outcome!r} is fitted as {family.name}. "
            "Leave it out."
        )


def check_node_model(model: NodeModel, sample: Sample, column: str) -> None:
    """Try a user's functions once, so that a mistake is named here and not deep in the compiled loop."""
    with jax.enable_x64(True):
        extras, outcome = jnp.array(list(model.parameters.values()), float), jnp.asarray(sample.outcome)
        try:
            shapes = jax.eval_shape(
                lambda: (model.by_person(outcome, outcome, extras), model.by_effect(outcome[:1], extras))
            )
        except (TypeError, ValueError, IndexError, AttributeError) as error:
            raise InputError(
                f"The node model fails on {column!r}: {str(error).splitlines()[0]}\nWrite it with jax.numpy "
                "(jnp.where in place of if), as log_likelihood(y, eta, **parameters) and "
                f"penalty(effect, **parameters), where the parameters are {list(model.parameters)}."
            ) from error
    returned = [(getattr(shape, "shape", None), getattr(shape, "dtype", None)) for shape in shapes]
    if returned != [(outcome.shape, np.float64), ((1,), np.float64)]:
        raise InputError("A node model's log_likelihood and penalty must each return one number, a float.")


def choose_nodes(
    family: NodeModel, sample: Sample, random_terms: int, method: str, quadrature: int | None
) -> int:
    if quadrature is not None:
        require_number("quadrature", quadrature, 1, 51, whole=True)
        if quadrature == 2 or (quadrature > 1 and method == "pql"):
            raise InputError(
                f"quadrature={quadrature} must be 1 (Laplace), or 3 or more with a method other than 'pql'."
            )
    if family is GAUSSIAN or method == "pql" or not random_terms:
        return 1
    if quadrature is not None:
        return int(quadrature)
    size = sample.arm_sizes.sum(1)
    if isinstance(family, Family):
        events = events_by_trial(sample)
        size = (
            np.minimum(events, size - events)
            if family.outcome == "binary" and sample.event is None
            else events
        )
    return _NODES[random_terms] if statistics.median(size.tolist()) < FEW_EVENTS else 1


def events_by_trial(sample: Sample) -> np.ndarray:
    return np.bincount(
        sample.trial, sample.weight * (sample.outcome if sample.event is None else sample.event)
    )


def ratio_name_of(family: Family, survival: bool) -> str | None:
    """What the exponential of an effect is, where it is a ratio."""
    odds = "hazard odds ratio" if survival else "odds ratio"
    return {"logit": odds, "cloglog": "hazard ratio", "poisson": "rate ratio"}.get(family.name)
