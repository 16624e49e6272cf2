"""Grow a model-based random forest: who benefits, and which columns say so."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from metamob_bayes.data import IPD, Imputations
from metamob_bayes.errors import InputError
from metamob_bayes.models.arguments import require_batch, require_number
from metamob_bayes.models.arrays import require_size
from metamob_bayes.models.candidates import candidate_names, why_unusable
from metamob_bayes.models.completed import completed_sample, first_sample, table_of
from metamob_bayes.models.forests.fitting import Stand, fit_stand
from metamob_bayes.models.forests.result import Forest
from metamob_bayes.models.specification import Baseline
from metamob_bayes.numerics.batches import run_replicates
from metamob_bayes.numerics.cluster import on_cluster
from metamob_bayes.priors import Prior
from metamob_bayes.priors.preset_files import as_prior

MAX_TREES = 20_000
MAX_PERSON_TREES = 300_000_000
TREES_AN_IMPUTATION = 40
"""With fewer, an imputation's out-of-bag predictions would be mostly noise."""


def forest(
    ipd: IPD | Imputations,
    moderators: Sequence[str],
    trees: int = 300,
    seed: int = 0,
    *,
    tried: int | None = None,
    min_size: float = 20,
    baseline: Baseline = "stratified",
    effect: str = "random",
    prior: Prior | str | None = None,
    link: str | None = None,
    workers: int | None = None,
    client: Any = None,
) -> Forest:
    """Rank candidate moderators, and estimate each person's treatment effect, from comparisons within trials.

    Args:
        ipd: The data, or imputations of them, which share the trees out: at least 40 each.
        moderators: The columns to split on: numeric, ordered or categorical, with or without missing values.
        trees: How many are grown for the outcome, and as many again for the effect.
        seed: The same seed gives the same forest, for any number of workers.
        tried: How many moderators are drawn for each node to choose from. By default, half of them.
        min_size: The fewest people of a tree's half of the data in a leaf; half as many in trees of the outcome.
            In large data it is raised, so that no tree has 64 leaves.
        baseline: Of the mixed model around the trees, as in `mixed_model`. So are `effect`, `prior` and `link`.
        workers: Threads. By default, one for each core.
        client: A Dask client, whose cluster then gets the data and grows the trees.
    """
    moderators = candidate_names(moderators, "moderators")
    prior = as_prior(prior)
    options = {name: value for name, value in locals().items() if name not in ("ipd", "client")}
    require_number("trees", trees, 2, MAX_TREES, whole=True)
    require_batch(seed, workers)
    require_number("min_size", min_size, 2)
    require_number("tried", 1 if tried is None else tried, 1, len(moderators), whole=True)

    sample = first_sample(ipd, (), moderators)
    unused = {name: reason for name in moderators if (reason := why_unusable(sample, name))}
    names = sorted(set(moderators) - set(unused))
    if not names:
        name, reason = next(iter(unused.items()))
        raise InputError(
            f"No moderator can be split on. Take {name!r}: {reason}. Name columns that vary within trials."
        )
    count = len(ipd) if isinstance(ipd, Imputations) else 1
    each = max(math.ceil(trees / count), min(int(trees), TREES_AN_IMPUTATION))
    people = int(np.ceil(sample.weight).sum())
    require_size(people, sum(max(len(sample.codings[name].levels), 1) for name in names))
    if people * each > MAX_PERSON_TREES:
        raise InputError(
            f"{each:,} trees of {people:,} people are past the limit of {MAX_PERSON_TREES:,} for their product. "
            "Use fewer trees or a sample of the people, and check that any weights are frequencies."
        )
    drawn = min(int(tried or math.ceil(len(names) / 2)), len(names))

    def stand(index: int) -> Stand:
        own = completed_sample(ipd, index, sample) if isinstance(ipd, Imputations) else sample
        return fit_stand(table_of(ipd), own, names, each, drawn, options, index)

    with on_cluster(client):
        stands = run_replicates(stand, count, "Forests of the imputations", workers=workers, portable=1)
    imputations = ipd if isinstance(ipd, Imputations) else None
    return Forest(
        table_of(ipd),
        imputations,
        unused,
        each * count,
        drawn,
        sample,
        tuple(names),
        tuple(stands),
        forest,
        options,
    )
