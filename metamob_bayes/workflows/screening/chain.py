"""Screen the candidates, and grow a tree on those that pass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from metamob_bayes.data import IPD, Imputations
from metamob_bayes.errors import InputError
from metamob_bayes.models.arguments import require_choice, require_number
from metamob_bayes.models.candidates import candidate_names
from metamob_bayes.models.forests.forest import forest
from metamob_bayes.models.forests.result import Forest
from metamob_bayes.models.metamob import metamob
from metamob_bayes.models.selection import SELECTING
from metamob_bayes.models.tree import Tree
from metamob_bayes.workflows.screening.interaction_table import Interactions
from metamob_bayes.workflows.screening.interactions import moderators
from metamob_bayes.workflows.tabled import Tabled


@dataclass(frozen=True, repr=False, eq=False)
class Screening(Tabled):
    """The result of `screen`. Its `table` has a row per candidate: importance, p, kept and reason."""

    forest: Forest
    interactions: Interactions
    importance: str
    alpha: float

    @property
    def kept(self) -> list[str]:
        """The candidates that passed, the most important first."""
        return list(self._table.index[self._table["kept"]])

    @property
    def dropped(self) -> list[str]:
        return list(self._table.index[~self._table["kept"]])


def screen(
    ipd: IPD | Imputations,
    candidates: Sequence[str],
    *,
    importance: str = "outcome",
    alpha: float = 0.05,
    trees: int = 300,
    seed: int = 0,
    adjust: Sequence[str] = (),
    link: str | None = None,
    workers: int | None = None,
) -> Screening:
    """Keep the candidates that have a positive importance in a forest, or a significant interaction.

    The rule is lenient: about half of all noise passes. A tree grown on the same data must count those set
    aside, as `screened_tree` does.

    Args:
        ipd: The data, or imputations of them.
        candidates: The columns to screen.
        importance: That for predicting the "outcome", or the treatment "effect".
        alpha: The level of each interaction's own test, which is not adjusted for the others.
        trees: As in `forest`. So are `seed` and `workers`.
        adjust: As in `moderators`. So is `link`.
    """
    names = candidate_names(candidates, "candidates")
    require_choice("importance", importance, ("outcome", "effect"))
    require_number("alpha", alpha, 0, 1)
    interactions = moderators(ipd, names, adjust=adjust, link=link, workers=workers)
    effect = "random" if interactions._details.trials > 1 else "common"
    grown = forest(ipd, names, trees, seed, effect=effect, link=link, workers=workers)
    table = grown.importances[[importance]].set_axis(["importance"], axis=1).assign(p=interactions["p"])
    important, significant = table["importance"] > 0, table["p"] < alpha
    reasons = np.array(
        [
            "neither",
            "positive importance",
            "significant interaction",
            "positive importance and significant interaction",
        ],
        object,
    )
    table = table.assign(kept=important | significant, reason=reasons[important + 2 * significant])
    for name, reason in grown.untested.items():
        table.loc[name, "reason"] = reason
    table = table.sort_values("importance", ascending=False, kind="stable")
    return Screening(table, grown, interactions, importance, alpha)


@dataclass(frozen=True, repr=False, eq=False)
class ScreenedTree(Tree):
    """The result of `screened_tree`: a tree whose `refit` screens again."""

    screening: Screening
    _chain: Mapping[str, Any]

    @property
    def options(self) -> dict[str, Any]:
        """The arguments of the whole chain. Its `moderators` are all the candidates."""
        return dict(self._options) | dict(self._chain)

    def _as_tree(self) -> Tree:
        """The last step alone."""
        tree = object.__new__(Tree)
        vars(tree).update(
            {entry.name: getattr(self, entry.name) for entry in fields(Tree)}, _fit_again=metamob
        )
        return tree


def screened_tree(
    ipd: IPD | Imputations,
    candidates: Sequence[str],
    *,
    importance: str | None = None,
    screen_alpha: float = 0.05,
    trees: int = 300,
    seed: int = 0,
    workers: int | None = None,
    **options: Any,
) -> ScreenedTree:
    """`screen`, and then `metamob` on the candidates that pass, with tests that count all the candidates.

    Args:
        ipd: The data, or imputations of them.
        candidates: The columns to screen. If none passes, the tree has no split.
        importance: As in `screen`. By default "outcome", or "effect" with `split_on="effect"`.
        screen_alpha: The `alpha` of `screen`, to which `trees`, `seed` and `workers` go too.
        options: Those of `metamob`.
    """
    names, defaults = candidate_names(candidates, "candidates"), metamob.__kwdefaults__ or {}
    for name in options:
        require_choice("option", name, [*defaults, *(screened_tree.__kwdefaults__ or {})])
    options = defaults | options
    # A tree with no split checks the options before the screen takes its time.
    unsplit: dict[str, Any] = {"max_depth": 0}
    stump = metamob(ipd, names, **options | unsplit)
    require_number("screen_alpha", screen_alpha, 0, 1)
    if options["node_model"] is not None:
        raise InputError("Screening is for the built-in families. Leave node_model= out, or use metamob.")
    screening = screen(
        ipd,
        names,
        importance=importance or ("effect" if options["split_on"] == "effect" else "outcome"),
        alpha=screen_alpha,
        trees=trees,
        seed=seed,
        adjust=() if options["method"] in SELECTING else options["adjust"],
        link=options["link"],
        workers=workers,
    )
    aside = {"screened_out": options["screened_out"] + len(screening.dropped)}
    tree = metamob(ipd, screening.kept, **options | aside) if screening.kept else stump
    chain = {name: options[name] for name in ("screened_out", "max_depth")} | {
        "moderators": names,
        "importance": importance,
        "screen_alpha": screen_alpha,
        "trees": trees,
        "seed": seed,
        "workers": workers,
    }
    # Not through the constructor, since the tree's checks have been made and its warnings given.
    screened = object.__new__(ScreenedTree)
    vars(screened).update(
        vars(tree), screening=screening, _chain=chain, _fit_again=_again, _sample=stump._sample
    )
    return screened


def _again(ipd: IPD | Imputations, moderators: Sequence[str], **options: Any) -> ScreenedTree:
    return screened_tree(ipd, options.pop("candidates", moderators), **options)
