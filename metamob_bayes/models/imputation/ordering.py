"""An order of rows, columns, trials and labels that follows from the values alone.

Random numbers are handed out in this order, so sorting or renaming the data changes no imputation.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from metamob_bayes.data.columns import Floats
from metamob_bayes.models.imputation.variables import People, Variable

Hashes = NDArray[np.uint64]


def in_order(people: People, variables: list[Variable]) -> tuple[People, list[Variable], list[Floats]]:
    """Also each variable's labels, in the order in which they are drawn."""
    person = _mixed(people.treated.astype(np.uint64), _ranks(people.weight))
    for variable in variables:
        if variable.of_outcome:
            person = _mixed(person, _ranks(variable.values))
    labels = [_labels(variable, person) for variable in variables]
    ranks = [_codes(variable, order) for variable, order in zip(variables, labels, strict=True)]

    def place(index: int) -> tuple[bool, int, int, str]:
        variable = variables[index]
        if variable.of_outcome:
            return False, index, 0, ""
        return True, len(variable.holes), int(_mixed(person, ranks[index]).sum()), variable.name

    columns = sorted(range(len(variables)), key=place)
    for index in columns:
        person = _mixed(person, ranks[index])
    trial = np.argsort(np.argsort(_sums(person, people.trial), kind="stable"))[people.trial]
    rows = np.lexsort((person, trial, people.treated))
    ordered = [replace(variables[index], values=variables[index].values[rows]) for index in columns]
    return replace(people, trial=trial).reordered(rows), ordered, [labels[index] for index in columns]


def _labels(variable: Variable, person: Hashes) -> Floats:
    """The most frequent first, unless they have an order. An outcome's event stays the one that is drawn."""
    support = variable.support
    if variable.model != "labels" or variable.of_outcome:
        return support[::-1] if variable.model == "labels" else support
    seen = ~np.isnan(variable.values)
    codes = np.searchsorted(support, variable.values[seen])
    return support[np.lexsort((_sums(person[seen], codes), -np.bincount(codes)))]


def _codes(variable: Variable, labels: Floats) -> Hashes:
    position = np.append(np.argsort(labels), len(labels))
    return position[np.searchsorted(np.sort(labels), variable.values)].astype(np.uint64)


def _ranks(values: Floats) -> Hashes:
    return np.unique(values, return_inverse=True)[1].astype(np.uint64)


def _mixed(first: Hashes, second: Hashes) -> Hashes:
    """Whole numbers wrap around, so sums of these do not depend on the order of their terms."""
    mixed = (first * np.uint64(0x9E3779B97F4A7C15) + second + np.uint64(1)) * np.uint64(0xBF58476D1CE4E5B9)
    return mixed ^ (mixed >> np.uint64(31))


def _sums(hashes: Hashes, group: NDArray[np.intp]) -> Hashes:
    sums = np.zeros(group.max() + 1, np.uint64)
    np.add.at(sums, group, hashes)
    return sums
