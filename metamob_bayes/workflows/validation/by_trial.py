"""Each trial's performance with intervals, and its random-effects summary."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from metamob_bayes.data.columns import Floats, listing
from metamob_bayes.engine.validation.combining import Pooled, over_trials, steadied
from metamob_bayes.engine.validation.measures import OF_BENEFIT, names_of
from metamob_bayes.engine.validation.outcomes import total_by
from metamob_bayes.models.result import as_count
from metamob_bayes.numerics.quadrature import NORMAL_QUANTILE
from metamob_bayes.workflows.validation.people import People
from metamob_bayes.workflows.validation.results import WHY_UNDEFINED, from_scale, to_scale

FEWEST = 5
"""A trial needs this many in each arm, or with and without events, for an interval and a place in the pool."""
_NEED_EVENTS = ("r2", "c_statistic", "calibration_slope", "calibration_intercept")


class ByTrial(NamedTuple):
    performance: pd.DataFrame
    pooled: pd.DataFrame
    notes: list[str]


def summarise_trials(people: People, values: Floats, se: Floats) -> ByTrial:
    """`values` and `se` are by [trial, measure]."""
    outcomes, levels = people.outcomes, np.array(people.table.trial.levels, object)
    size, treated, events = (
        total_by(outcomes.trial, people.weight * part, outcomes.trials)
        for part in (1, outcomes.arm, outcomes.value)
    )
    columns: dict[str, Any] = {"n": as_count(size)}
    if outcomes.kind != "real":
        columns["events"] = as_count(events)
    # A trial with no value at all was not fitted or not followed, which other notes say.
    scored = np.isfinite(values).any(1)
    pooled, lacking = {}, dict[tuple[str, str], list[str]]()
    for position, name in enumerate(names_of(outcomes.kind, people.target.causal)):
        evidence = np.minimum(treated, size - treated) if name in OF_BENEFIT else size / 2
        if outcomes.kind != "real" and name in _NEED_EVENTS + OF_BENEFIT:
            evidence = np.minimum(
                evidence, events if outcomes.kind == "count" else np.minimum(events, size - events)
            )
        value = values[:, position]
        used = np.isfinite(value) & (evidence >= FEWEST)
        centre, spread = to_scale(name, value[used], se[used, position], 0.5 / size[used])
        spread, limits = steadied(spread, evidence[used]), np.full((2, len(value)), np.nan)
        limits[:, used] = from_scale(name, centre + NORMAL_QUANTILE * spread * np.array([[-1], [1]]))
        columns |= {
            name: value,
            f"{name}_lower": np.minimum(limits[0], value),
            f"{name}_upper": np.maximum(limits[1], value),
        }
        pooled[name] = _pool(name, centre, spread, size[used])
        for reason, trials in (
            (f"No value, since {WHY_UNDEFINED[name]}", scored & np.isnan(value)),
            ("Too few people or events for an interval or for pooling", np.isfinite(value) & ~used),
        ):
            if trials.any():
                lacking.setdefault((reason, listing(levels[trials].tolist())), []).append(name)
    notes = [f"{reason}: {', '.join(names)} in {trials}." for (reason, trials), names in lacking.items()]
    alone = [name for name, row in pooled.items() if row["trials"] < 2]
    if alone and np.count_nonzero(size) > 1:
        notes.append(f"Fewer than two trials can be pooled for: {', '.join(alone)}.")
    index = pd.Index(levels, name=people.roles.trial)
    return ByTrial(
        pd.DataFrame(columns, index)[size > 0], pd.DataFrame.from_dict(pooled, orient="index"), notes
    )


def _pool(name: str, centre: Floats, spread: Floats, size: Floats) -> dict[str, float]:
    found = dict.fromkeys(Pooled._fields, np.nan)
    if len(centre) > 1:
        found = over_trials(centre, spread, size)._asdict()
    limits = {field: float(from_scale(name, found[field])) for field in Pooled._fields[:5]}
    return found | limits | {"trials": len(centre)}
