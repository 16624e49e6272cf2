"""Whether draws can be trusted: R-hat and effective sample sizes as Vehtari et al. (2021) define them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from metamob_bayes.data.columns import Floats


class Standard(NamedTuple):
    r_hat: float
    ess: float


ALONE, IN_A_MIXTURE = Standard(1.01, 400), Standard(1.05, 100)
"""Each imputation adds only a few draws, and its short chains alone would pass 1.01 by chance."""
HEAVY_TAIL = 0.7
"""Past this Pareto k, a variational fit misses part of the posterior."""


def chain_diagnostics(draws: Mapping[str, Floats], chains: int) -> pd.DataFrame:
    """A row for each named series of draws, which come chain after chain."""
    from numpyro.diagnostics import effective_sample_size, gelman_rubin  # Slow to import.

    values = np.stack(list(draws.values()), axis=1).reshape(chains, -1, len(draws))
    half = values.shape[1] // 2
    values = np.concatenate([values[:, :half], values[:, -half:]])
    most = 2 * chains * half * np.log10(2 * chains * half)

    def ess(series: Floats) -> Floats:
        found = effective_sample_size(series)
        return np.where(found > 0, np.minimum(found, most), most)

    low, median, high = np.quantile(values, [0.05, 0.5, 0.95], axis=(0, 1))
    bulk = _normal_scores(values)
    with np.errstate(divide="ignore", invalid="ignore"):
        figures = {
            "r_hat": np.maximum(gelman_rubin(bulk), gelman_rubin(_normal_scores(np.abs(values - median)))),
            "ess_bulk": ess(bulk),
            "ess_tail": np.minimum(ess((values <= low).astype(float)), ess((values <= high).astype(float))),
        }
    return pd.DataFrame(figures, pd.Index(list(draws), dtype=object))


def _normal_scores(values: Floats) -> Floats:
    from scipy.special import ndtri

    flat = pd.DataFrame(values.reshape(-1, values.shape[2]))
    return ndtri((flat.rank().to_numpy() - 3 / 8) / (len(flat) + 1 / 4)).reshape(values.shape)


def pareto_k(log_ratios: Floats) -> float:
    """The shape of the importance ratios' upper tail."""
    from scipy.stats import genpareto

    size = int(min(len(log_ratios) / 5, 3 * len(log_ratios) ** 0.5))
    tail = np.exp(np.sort(log_ratios)[-size - 1 :] - log_ratios.max())
    excess = tail[1:] - tail[0]
    return float(genpareto.fit(excess / excess.mean(), floc=0)[0])


def faults(checks: Mapping[str, float], standard: Standard) -> list[str]:
    """What is wrong with one run, from its worst figures. Those that its method lacks are absent."""
    found = []
    if checks.get("divergences"):
        found.append(f"{checks['divergences']:.0f} draws diverged")
    if not checks.get("r_hat", 1) <= standard.r_hat:
        found.append(f"R-hat reaches {checks['r_hat']:.3f}")
    if (ess := min(checks.get("ess_bulk", np.inf), checks.get("ess_tail", np.inf))) < standard.ess:
        found.append(f"the effective sample size falls to {ess:.0f}")
    if checks.get("pareto_k", 0) > HEAVY_TAIL:
        found.append(f"Pareto k is {checks['pareto_k']:.2f}")
    return found


def all_faults(checks: Sequence[Mapping[str, float]]) -> list[str]:
    """Of the only run, or of the first imputation that has any."""
    if len(checks) == 1:
        return faults(checks[0], ALONE)
    failed = {index: found for index, own in enumerate(checks) if (found := faults(own, IN_A_MIXTURE))}
    return [
        f"in imputation {index} (one of {len(failed)} that failed a check), {fault}"
        for index in list(failed)[:1]
        for fault in failed[index]
    ]
