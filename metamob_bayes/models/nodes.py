"""A grown tree as linked nodes, which place new people and spell out their rules."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, Context, Decimal
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metamob_bayes.data import Coding
from metamob_bayes.data.columns import Floats
from metamob_bayes.models.pruning import Pruned


class Wording(NamedTuple):
    """How a numeric cut is printed."""

    cut: str = ""
    only_above: str | None = None  # the moderator's other value, if it has just two


@dataclass(frozen=True)
class Split:
    coding: Coding
    cut: float | None  # for a numeric moderator
    wording: Wording
    left_levels: tuple[str, ...] | None  # for one with levels
    missing_left: bool
    missing_seen: bool  # in the fitted data
    statistic: float
    log_p: float
    margin: float  # the deviance by which it outlasted pruning

    @property
    def only_cut(self) -> bool:
        """Whether the moderator has just two values."""
        return len(self.coding.levels) == 2 or self.wording.only_above is not None

    def goes_left(self, values: Floats) -> NDArray[np.bool_]:
        if self.left_levels is None:
            left = values <= (self.cut or 0.0)
        else:
            left = np.isin(values, [self.coding.levels.index(level) for level in self.left_levels])
        return np.where(np.isnan(values), self.missing_left, left)


@dataclass(frozen=True)
class Condition:
    """What the splits above a node ask of one moderator."""

    coding: Coding
    levels: tuple[str, ...]
    above: Wording | None = None
    up_to: Wording | None = None
    or_missing: bool = True

    def narrowed(self, split: Split, left: bool) -> "Condition":
        levels = tuple(level for level in self.levels if (level in (split.left_levels or ())) == left)
        above, up_to = (self.above, split.wording) if left else (split.wording, self.up_to)
        or_missing = self.or_missing and split.missing_seen and split.missing_left == left
        return Condition(self.coding, levels, above, up_to, or_missing)

    def __str__(self) -> str:
        name, above, up_to = self.coding.name, self.above, self.up_to
        if self.coding.kind != "numeric":
            text = (
                f"{name} = {self.levels[0]}"
                if len(self.levels) == 1
                else f"{name} in {{{', '.join(self.levels)}}}"
            )
        elif above and up_to:
            text = f"{above.cut} < {name} <= {up_to.cut}"
        elif up_to:
            text = f"{name} {'=' if up_to.only_above else '<='} {up_to.cut}"
        else:
            assert above is not None
            text = f"{name} = {above.only_above}" if above.only_above else f"{name} > {above.cut}"
        return f"({text} or missing)" if self.or_missing else text


@dataclass(frozen=True)
class Node:
    """A leaf, or a split with its two children."""

    places: tuple[int, ...]  # of its leaves, left to right, as the engine numbers them
    depth: int
    conditions: Mapping[str, Condition] = field(default_factory=dict)
    split: Split | None = None
    children: tuple["Node", ...] = ()

    @property
    def rule(self) -> str:
        return " and ".join(map(str, self.conditions.values())) or "everyone"

    def walk(self) -> Iterator["Node"]:
        """Depth first, left first."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += node.children[::-1]

    def place(self, values: Mapping[str, Floats], rows: int) -> NDArray[np.intp]:
        """Each row's leaf, as the engine numbers them."""
        places = np.zeros(rows, np.intp)
        pending = [(self, np.arange(rows))]
        while pending:
            node, here = pending.pop()
            if node.split is None:
                places[here] = node.places[0]
            else:
                left = node.split.goes_left(values[node.split.coding.name][here])
                pending += zip(node.children, (here[left], here[~left]), strict=True)
        return places


def build_nodes(table: Pruned, codings: Sequence[Coding], values: Mapping[str, Floats]) -> Node:
    """The root, from the engine's table. A split's right child is at the split's own place."""
    splits, leaves, _ = table
    parents = splits.parent[:leaves].tolist()
    latest = {0: Node((0,), 0)}
    before: list[tuple[Node, Split]] = []
    for place in range(1, leaves):
        variable = int(splits.variable[place])
        split, parent = (
            _split_at(table, place, codings[variable], values[codings[variable].name]),
            latest[parents[place]],
        )
        before.append((parent, split))
        name = split.coding.name
        condition = parent.conditions.get(name) or Condition(split.coding, split.coding.levels)
        for child, left in ((parents[place], True), (place, False)):
            latest[child] = Node(
                (child,), parent.depth + 1, {**parent.conditions, name: condition.narrowed(split, left)}
            )
    for place in range(leaves - 1, 0, -1):
        (parent, split), children = before[place - 1], (latest[parents[place]], latest[place])
        latest[parents[place]] = Node(
            children[0].places + children[1].places, parent.depth, parent.conditions, split, children
        )
    return latest[0]


def _split_at(table: Pruned, place: int, coding: Coding, values: Floats) -> Split:
    splits = table.splits
    threshold = float(splits.threshold[place])
    rest = bool(splits.rest_left[place]), bool(np.isnan(values).any())
    evidence = float(splits.statistic[place]), float(splits.log_p[place]), float(table.margin[place])
    if coding.kind == "numeric":
        return Split(coding, threshold, _wording(threshold, values), None, *rest, *evidence)
    if is_unordered(coding):
        levels = tuple(
            level for level, left in zip(coding.levels, splits.left_levels[place], strict=False) if left
        )
    else:
        levels = coding.levels[: int(threshold) + 1]
    return Split(coding, None, Wording(), levels, *rest, *evidence)


def is_unordered(coding: Coding) -> bool:
    """Two levels have only one cut, so they take the path of an ordered moderator."""
    return coding.kind == "categorical" and len(coding.levels) > 2


def _wording(cut: float, values: Floats) -> Wording:
    """The cut in six digits if that parts the fitted people in the same way, and otherwise in more."""
    above = values[values > cut]
    following = float(above.min())
    if following == above.max() and not (values < cut).any():
        return Wording(_plain(Decimal(repr(cut))), _plain(Decimal(repr(following))))
    rounded = (Context(digits, ROUND_CEILING).create_decimal(repr(cut)) for digits in range(6, 18))
    return Wording(_plain(next(number for number in rounded if float(number) < following)))


def _plain(number: Decimal) -> str:
    return f"{number.normalize():f}" if abs(number.adjusted()) < 12 else f"{number.normalize():g}"
