"""Variables as the padded arrays of the chained equations."""

from typing import Any, NamedTuple

import numpy as np

from metamob_bayes.data.columns import Codes, Floats, listing
from metamob_bayes.data.summaries import spread_by_trial
from metamob_bayes.engine.imputation.problem import Equation, Kind, Problem
from metamob_bayes.errors import InputError
from metamob_bayes.models.imputation.variables import People, Variable
from metamob_bayes.numerics.buckets import bucket, padded

MAX_TERMS = 255
MAX_CELLS = 100_000_000
"""Rows times terms. Each core holds a few arrays of that size."""
_LEAST_DONORS = 4096
_ENOUGH_FOR_AN_SD, _WIDEST_SD_RATIO = 20, 2.5


class Target(NamedTuple):
    """A variable with holes, and the equations that fill them."""

    variable: Variable
    labels: Floats
    equations: slice
    holes: Codes

    @property
    def is_nominal(self) -> bool:
        return self.variable.model == "labels" and len(self.labels) > 2

    def decode(self, values: Floats) -> Floats:
        """The variable's imputed numbers or codes, from those of all equations."""
        own = values[self.equations, : len(self.holes)]
        if self.variable.model in ("labels", "ordered labels"):
            return self.labels[np.where(own.any(axis=0), own.argmax(axis=0), len(own))]
        return self.labels[own[0].astype(np.intp)] if self.variable.model == "score" else own[0].copy()


class _Term(NamedTuple):
    owner: int
    values: Floats
    centre: float
    scale: float


def lay_out(people: People, variables: list[Variable], labels: list[Floats]) -> tuple[Problem, list[Target]]:
    """`people` must be sorted by arm, and at least one variable must have holes."""
    _refuse_size(people, variables, labels)
    terms = [_Term(-1, np.zeros(len(people.rows)), 0.0, 1.0)]
    for owner, variable in enumerate(variables):
        terms += [_term(owner, v, variable, people) for v in _term_values(variable, labels[owner])]
    arms = np.bincount(people.treated)
    half, trials = bucket(arms.max() + 1, 512, halves=True), bucket(people.trial.max() + 1, 8)
    width = bucket(len(terms), 8, halves=True)
    place = np.arange(len(people.rows)) + people.treated * (half - arms[0])

    def spread(values: Any, dtype: type = np.float64) -> Any:
        result: Any = np.zeros(2 * half, dtype)
        result[place] = np.nan_to_num(values)
        return result

    cell, design = (
        spread(2 * people.trial + people.treated, np.int32),
        padded(np.zeros((0, 0)), 2 * half, width),
    )
    for position, term in enumerate(terms):
        design[:, position] = spread((term.values - term.centre) / term.scale)
    evenness = padded(_evenness(variables[0], people), trials, fill=1)
    design[:, 1] *= evenness[cell // 2]
    weight = spread(people.weight)
    owners = padded(np.array([term.owner for term in terms]), width, fill=-1)
    holes = [variable.holes for variable in variables]
    most_holes = bucket(max(map(len, holes)), 512)
    complete = np.array([len(rows) == 0 for rows in holes])

    equations: list[Equation] = []
    targets = []
    for owner in np.flatnonzero(~complete).tolist():
        variable, first, start = variables[owner], int(np.argmax(owners == owner)), len(equations)
        others = (owners >= 0) & (owners != owner)
        for step, (kind, response) in enumerate(_responses(variable, labels[owner], terms[first])):
            observed = weight * spread(~np.isnan(response))
            count = np.bincount(cell, observed, 2 * trials).reshape(trials, 2).astype(float)
            equations.append(
                Equation(
                    np.int32(kind),
                    spread(response),
                    observed,
                    count,
                    *_log_variance_moments(count),
                    donors=_donors(observed),
                    holes=padded(place[holes[owner]].astype(np.int32), most_holes, fill=2 * half - 1),
                    predictors=np.stack([others & ((owners < owner) | complete[owners]), others]),
                    is_outcome=variable.of_outcome and not variable.hidden,
                    term=np.int32(first + step),
                    opens=step == 0,
                    has_rest=np.int32((owners == owner).sum() > 1),
                    **_range(variable, labels[owner]),
                )
            )
        targets.append(Target(variable, labels[owner], slice(start, len(equations)), holes[owner]))

    totals = [np.bincount(cell, weight * column, 2 * trials) for column in design.T]
    stacked = (np.array(field) for field in zip(*equations, strict=True))
    problem = Problem(
        design=design,
        centre=padded(np.array([term.centre for term in terms]), width),
        scale=padded(np.array([term.scale for term in terms]), width, fill=1),
        of_outcome=np.array([owner >= 0 and variables[owner].of_outcome for owner in owners]),
        terms=np.int32(len(terms)),
        cell=cell,
        people=np.bincount(cell, weight, 2 * trials).reshape(trials, 2),
        totals=np.stack(totals, axis=1).reshape(trials, 2, width),
        offset=spread(people.offset / (terms[1].scale if variables[0].model == "scale" else 1)),
        evenness=evenness,
        equations=Equation(*(padded(f, bucket(len(equations), 8), *f.shape[1:]) for f in stacked)),
        count=np.int32(len(equations)),
    )
    return problem, targets


def _is_labelled(variable: Variable) -> bool:
    return variable.model in ("labels", "ordered labels")


def _refuse_size(people: People, variables: list[Variable], labels: list[Floats]) -> None:
    widths = {
        variable.name: len(levels) if _is_labelled(variable) and len(levels) > 2 else 1
        for variable, levels in zip(variables, labels, strict=True)
    }
    terms = sum(widths.values())
    if terms > MAX_TERMS or terms * len(people.rows) > MAX_CELLS:
        raise InputError(
            f"The columns make {terms:,} terms for {len(people.rows):,} rows, with one term for each label. "
            f"Imputation takes up to {MAX_TERMS} terms and {MAX_CELLS:,} rows times terms. Leave columns "
            f"out, or merge labels. The widest are {listing(sorted(widths, key=lambda n: -widths[n])[:3])}."
        )


def _term_values(variable: Variable, labels: Floats) -> list[Floats]:
    """Every label has a term, so that the prior on slopes favours none of them."""
    values = variable.values
    if _is_labelled(variable):
        marked = labels[:1] if len(labels) == 2 else labels
        return [np.where(np.isnan(values), np.nan, values == label) for label in marked]
    if variable.model == "score":
        return [np.where(np.isnan(values), np.nan, np.searchsorted(labels, values))]
    return [np.sqrt(values) if variable.model == "count" else values]


def _term(owner: int, values: Floats, variable: Variable, people: People) -> _Term:
    """Numbers are scaled by their SD within trials, and labels as if they were evenly split."""
    seen = ~np.isnan(values)
    weight, trial = people.weight[seen], people.trial[seen]
    centre = float(np.average(values[seen], weights=weight))
    if _is_labelled(variable):
        return _Term(owner, values, centre, 0.5)
    deviation = values[seen] - centre
    means = np.bincount(trial, weight * deviation) / np.maximum(np.bincount(trial, weight), 1e-300)
    within, total = (np.average(part**2, weights=weight) for part in (deviation - means[trial], deviation))
    # A column that describes whole trials has only its total variance.
    variance = max(within, total / 100) if within > 1e-12 * total else total
    return _Term(owner, values, centre, float(np.sqrt(variance)))


def _evenness(outcome: Variable, people: People) -> Floats:
    """A trial whose outcome varies far more than another's would decide all slopes on the outcome."""
    spread = spread_by_trial(outcome.values, people.trial, people.trial.max() + 1)
    known = (spread.count >= _ENOUGH_FOR_AN_SD) & (spread.sd > 0)
    factor = np.ones(len(known))
    if outcome.model == "scale" and not outcome.hidden and known.any():
        sd, count = spread.sd[known], spread.count[known]
        capped = np.minimum(sd, _WIDEST_SD_RATIO * sd.min())
        factor[known] = capped / sd
        factor *= np.sqrt((count @ sd**2) / (count @ capped**2))
    return factor


def _responses(variable: Variable, labels: Floats, term: _Term) -> list[tuple[Kind, Floats]]:
    if variable.model == "count":
        return [(Kind.COUNT, variable.values)]
    if not _is_labelled(variable):
        return [(Kind.SCALE, (term.values - term.centre) / term.scale)]
    return [
        (Kind.BINARY, np.where(np.isin(variable.values, labels[step:]), variable.values == label, np.nan))
        for step, label in enumerate(labels[:-1])
    ]


def _range(variable: Variable, support: Floats) -> dict[str, float]:
    if variable.model == "score":
        support = np.arange(len(support), dtype=float)
    whole = np.all(support == np.round(support)) and np.abs(support).max() < 2**53
    return {"lowest": float(support.min()), "highest": float(support.max()), "step": float(whole)}


def _log_variance_moments(people: Floats) -> tuple[Floats, Floats]:
    """The mean and precision of log(chi-square / df), from the series of the digamma function."""
    df = np.maximum(people, 1)
    return -1 / df - 1 / (3.5 * df**2), np.minimum(people, 1) / (2 / df + 2 / df**2 + 1 / df**3)


def _donors(weight: Floats) -> Any:
    size, cumulative = max(2 * len(weight), _LEAST_DONORS), weight.cumsum()
    return np.searchsorted(cumulative, (np.arange(size) + 0.5) / size * cumulative[-1]).astype(np.int32)
