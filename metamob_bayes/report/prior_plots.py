"""A prior's density, and the profile over tau."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from metamob_bayes.display import plot_of
from metamob_bayes.priors.base import Prior
from metamob_bayes.priors.covariance import BASELINE, EFFECT, CovariancePrior
from metamob_bayes.priors.spread import SpreadPrior
from metamob_bayes.report.drawing import AS_TEXT, BLUE, GREY, VERMILION, axes, use_ratio_axis
from metamob_bayes.workflows.few_trials.profile import TauProfile
from metamob_bayes.workflows.fits import outcome_of, scale_of

_DEEPEST = 12
"""How far below their peaks the profile's curves are shown."""
_LINES = ((BLUE, "-"), (VERMILION, "--"))
_LEVELS = np.array([0.4999, 0.5, 0.5001, 0.9, 0.995])


@plot_of.register
def prior_plot(prior: Prior, ax: Any) -> Any:
    parts: dict[str, Any] = {"tau": prior}
    if isinstance(prior, CovariancePrior):
        parts = {"tau1 (effect)": prior.marginal(EFFECT), "tau0 (baseline)": prior.marginal(BASELINE)}
    quantiles = [part.quantiles(_LEVELS) for part in parts.values()]
    # A long tail would squeeze the bulk against the axis.
    taus = np.linspace(0, max(2.0 if at is None else min(at[4], 1.5 * at[3]) for at in quantiles), 401)[1:]
    ax, mixed = axes(ax, 3.5), len({part.relative for part in parts.values()}) > 1
    for (name, part), at, (colour, style) in zip(parts.items(), quantiles, _LINES, strict=False):
        label = f"{name}, in {_unit(part)}" if mixed else name
        if at is None:
            height = _log_height(part, taus)
            ax.plot(
                taus,
                np.exp(height - height.max()),
                style,
                color=colour,
                label=f"{label}: improper, so of any scale",
            )
            continue
        # The quantile function's slope is the density at the median, which gives the constant.
        height = np.exp(_log_height(part, taus) - _log_height(part, at[1])) * 2e-4 / (at[2] - at[0])
        ax.plot(taus, height, style, color=colour, label=f"{label}: median {at[1]:.3g}")
        ax.axvline(at[1], color=colour, linewidth=0.8, linestyle=":")
    unit = "" if mixed else f", in {_unit(prior)} (for events, on the link scale)"
    ax.set(xlabel=f"SD between trials{unit}", ylabel="Prior density", xlim=(0, taus[-1]), ylim=(0, None))
    title = prior._call() if isinstance(prior, SpreadPrior) else type(prior).__name__
    ax.set_title(title if prior.source is None else prior.source.name, fontsize="medium", **AS_TEXT)
    ax.legend(frameon=False)
    return ax


def _log_height(prior: SpreadPrior, taus: Any) -> Any:
    with jax.enable_x64(True):
        return np.asarray(prior.log_density(jnp.asarray(np.log(taus)))) - np.log(taus)


def _unit(prior: Prior) -> str:
    return "residual SDs" if prior.relative else "the outcome's units"


@plot_of.register
def profile_plot(profile: TauProfile, ax: Any) -> Any:
    ax, table = axes(ax, 4), profile.table.query("converged")
    for column, label, colour, style in (
        ("likelihood", "Restricted log-likelihood", VERMILION, "--"),
        ("penalty", "Penalty (log prior)", GREY, "-."),
        ("sum", "Their sum", BLUE, "-"),
    ):
        ax.plot(table["tau"], table[column] - table[column].max(), style, color=colour, label=label)
    ax.plot(profile.mpl, 0, "o", color=BLUE, label=f"MPL: {profile.mpl:.3g}")
    # Zero is off a logarithmic axis, so an arrow points to it.
    place, marker = (profile.reml, "s") if profile.reml else (table["tau"].min(), "<")
    ax.plot(place, 0, marker, color=VERMILION, fillstyle="none", label=f"REML: {profile.reml:.3g}")
    use_ratio_axis(ax)
    ax.set(ylabel="Log scale, less each curve's peak", ylim=(max(ax.get_ylim()[0], -_DEEPEST), 0.5))
    ax.set_xlabel(f"{profile.name} for {outcome_of(profile.fit)} ({scale_of(profile.fit)})", **AS_TEXT)
    ax.legend(frameon=False, fontsize="small")
    return ax
