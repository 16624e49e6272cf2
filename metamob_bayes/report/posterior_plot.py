"""The posterior density of the average effect, or of each subgroup's."""

from typing import Any

import numpy as np

from metamob_bayes.display import plot_of
from metamob_bayes.models.posterior.result import Posterior
from metamob_bayes.models.tree import Tree
from metamob_bayes.report.drawing import BLUE
from metamob_bayes.report.model_plots import effects_plot, wrapped_rule


@plot_of.register
def posterior_plot(post: Posterior, ax: Any) -> Any:
    from scipy.stats import gaussian_kde  # Slow to import.

    if isinstance(post.fit, Tree):
        effects = post.subgroups
        labels = [wrapped_rule(rule) for rule in effects["rule"]]
    else:
        effects, labels = post.average_effect.to_frame().T.assign(n=post.n), ["Average effect"]
    ax = effects_plot(post.fit, ax, labels, effects)
    for row, draws in enumerate(post._effect_draws.values()):
        # The tails can be so long that they would set the bandwidth and the axis.
        low, lower_quartile, upper_quartile, high = np.quantile(draws, [0.005, 0.25, 0.75, 0.995])
        bandwidth = 0.8 * (upper_quartile - lower_quartile) * len(draws) ** -0.2
        grid = np.linspace(low, high, 200)
        density = gaussian_kde(draws, bandwidth / draws.std())(grid)
        along = np.exp(grid) if post.ratio_name else grid
        ax.fill_between(along, row, row - 0.55 * density / density.max(), color=BLUE, alpha=0.25, linewidth=0)
    return ax
