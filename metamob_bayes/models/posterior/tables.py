"""Draws summarised in the columns that a fit's tables have."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.data import Sample
from metamob_bayes.data.columns import Floats
from metamob_bayes.models.clinical_scales import ratio_columns
from metamob_bayes.models.posterior.draws import Draws
from metamob_bayes.models.posterior.groups import group_means
from metamob_bayes.models.posterior.run import design_of
from metamob_bayes.models.predictor import Indices
from metamob_bayes.models.result import Model


def summary_table(draws: dict[Any, Floats]) -> pd.DataFrame:
    rows = [
        (values.mean(), values.std(ddof=1), *np.quantile(values, [0.025, 0.975])) for values in draws.values()
    ]
    return pd.DataFrame(
        rows, pd.Index(list(draws), dtype=object), ["estimate", "se", "lower", "upper"], dtype=float
    )


def effect_table(fit: Model, draws: dict[Any, Floats]) -> pd.DataFrame:
    table = summary_table(draws).rename(columns={"estimate": "effect"})
    table["smd"] = table["effect"] / fit._effect_unit
    return table if fit.ratio_name is None else table.assign(**ratio_columns(table))


def with_absolute(
    fit: Model, draws: Draws, table: pd.DataFrame, group_of: Callable[[Sample], Indices]
) -> pd.DataFrame:
    """For events, with each group's risk or rate in both arms, and their difference."""
    if fit.ratio_name is None:
        return table
    _, control, treated = group_means(fit, design_of(fit), draws, group_of, len(table))
    lower, upper = np.nanquantile(treated - control, [0.025, 0.975], axis=1)
    control, treated = np.nanmean([control, treated], axis=2)
    return table.assign(
        control=control,
        treated=treated,
        difference=treated - control,
        difference_lower=lower,
        difference_upper=upper,
    )
