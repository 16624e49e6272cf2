"""Fits side by side."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.data.columns import listing
from metamob_bayes.errors import InputError
from metamob_bayes.models.fit_check import require_fit
from metamob_bayes.models.result import Model
from metamob_bayes.models.tree import Tree
from metamob_bayes.workflows.fits import arms_of, model_of, outcome_of, prior_of, scale_of
from metamob_bayes.workflows.tabled import Tabled

EVERYONE = "everyone"
_RATIOS = ["ratio", "ratio_lower", "ratio_upper"]


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Tabled):
    """The result of `compare`. `table` has a row for each fit's average effect, or for each subgroup of a tree."""

    _fits: dict[str, Any]
    notes: tuple[str, ...]
    """The ways in which the fits are not alike."""

    @property
    def fits(self) -> Mapping[str, Any]:
        return MappingProxyType(self._fits)


def compare(*unnamed: Any, **fits: Any) -> Comparison:
    """Set the effects of any fits side by side, as in `compare(reml=fit_a, mpl=fit_b, bayes=posterior)`."""
    if unnamed or not fits:
        raise InputError("compare needs fits, each with a name: compare(reml=fit_a, mpl=fit_b).")
    for name, fit in fits.items():
        require_fit(f"compare({name}=...)", model_of(fit))
    return Comparison(side_by_side(fits), fits, differences(fits))


def side_by_side(fits: Mapping[str, Any]) -> pd.DataFrame:
    rows = [(name, row) for name, fit in fits.items() for row in _rows(fit)]
    return pd.DataFrame([row for _, row in rows], pd.Index([name for name, _ in rows], name="fit"))


def _rows(fit: Any) -> list[dict[str, Any]]:
    if isinstance(model_of(fit), Tree):
        effects = fit.subgroups.to_dict("records")
    else:
        effects = [{"rule": EVERYONE, "n": fit.n, **fit.average_effect}]
    taus = {name: np.nan if (tau := getattr(fit, name)) is None else tau for name in ("tau0", "tau1")}
    return [
        {"subgroup": row["rule"]}
        | {name: row[name] for name in ("effect", "se", "lower", "upper")}
        | {"width": row["upper"] - row["lower"]}
        | {name: row[name] for name in _RATIOS if fit.ratio_name}
        | taus
        | {"method": fit.method, "prior": prior_of(fit), "n": row["n"], "converged": fit.converged}
        for row in effects
    ]


def differences(fits: Mapping[str, Any]) -> tuple[str, ...]:
    notes = []
    for subject, of in (("outcomes", outcome_of), ("scales", scale_of), ("comparisons of arms", arms_of)):
        found = {name: of(fit) for name, fit in fits.items()}
        if len(set(found.values())) > 1:
            each = "; ".join(f"{name}: {value}" for name, value in found.items())
            notes.append(f"The fits have different {subject} ({each}), so their effects are not comparable.")
    first, *others = fits
    same_outcome = len({outcome_of(fit) for fit in fits.values()}) == 1
    rows = {name: _rows_used(model_of(fit), same_outcome) for name, fit in fits.items()}
    if unlike := [name for name in others if not np.array_equal(rows[name], rows[first])]:
        notes.append(
            f"The fits use different rows: those of {listing(unlike)} are not those of {first!r}. "
            "Their effects can differ for that reason alone."
        )
    trees = [fit for fit in fits.values() if isinstance(model_of(fit), Tree)]
    if len({tuple(tree.subgroups["rule"]) for tree in trees}) > 1:
        notes.append("The trees have different subgroups.")
    if unsettled := [name for name, fit in fits.items() if not fit.converged]:
        notes.append(f"Did not converge: {listing(unsettled)}. Do not rely on those rows.")
    return tuple(notes)


def _rows_used(fit: Model, with_outcome: bool) -> np.ndarray:
    """Sorted, since the order of rows changes no fit."""
    sample = fit._sample
    trial = pd.util.hash_array(np.array(sample.trials.levels, object))[sample.trial] >> np.uint64(12)
    columns = np.array([trial, sample.weight, *[sample.outcome] * with_outcome], float)
    return columns[:, np.lexsort(columns)]
