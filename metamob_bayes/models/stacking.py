"""All imputations as one weighted sample, in which one tree is grown."""

from typing import Any

import numpy as np

from metamob_bayes.data import Imputations, Sample
from metamob_bayes.data.columns import Floats
from metamob_bayes.engine.trees.inputs import Copies
from metamob_bayes.errors import InputError
from metamob_bayes.models.arrays import MAX_NUMBERS, require_size, row_capacity
from metamob_bayes.models.completed import completed_samples, imputed_rows
from metamob_bayes.numerics.buckets import bucket, padded

_OF_OUTCOME = ("outcome", "event", "last_share")


def stacked(imputations: Imputations, first: Sample) -> tuple[Sample, Copies]:
    """People with no imputed value appear once. The others have a row in each, at 1/m weight."""
    count, differs = len(imputations), imputed_rows(imputations, first)
    shared, holed = np.flatnonzero(~differs), np.flatnonzero(differs)
    try:
        require_size(len(shared) + count * len(holed), len(first.values))
    except InputError:
        raise InputError(
            f"A tree needs {count} rows for each of the {len(holed):,} people with imputed values, which is past "
            f"the limit of {MAX_NUMBERS:,} values. Use fewer imputations or moderators."
        ) from None
    blocks = [[column[shared] for column in _varying(first)]]
    blocks += [
        [column[holed] for column in _varying(sample)] for sample in completed_samples(imputations, first)
    ]
    columns = [np.concatenate(parts) for parts in zip(*blocks, strict=True)]
    person = np.concatenate([shared, np.tile(holed, count)])
    imputation = np.repeat(np.arange(count + 1, dtype=np.int32), [len(shared), *[len(holed)] * count])
    outcome: dict[str, Any] = dict(zip(_OF_OUTCOME, columns[len(first.values) :], strict=False))
    stack = first.take(
        person,
        weight=first.weight[person] / np.where(imputation > 0, count, 1),
        values=dict(zip(first.values, columns, strict=False)),
        **outcome,
    )
    used = padded(np.arange(count + 1) > 0, bucket(count + 1, 32))
    arrays: Any = padded(imputation, row_capacity(len(person), first.room)), used, np.float64(-1.0)
    return stack, Copies(*arrays)


def _varying(sample: Sample) -> list[Floats]:
    of_outcome = (getattr(sample, name) for name in _OF_OUTCOME)
    return [*sample.values.values(), *(column for column in of_outcome if column is not None)]
