"""The printed summary of a tree."""

import pandas as pd

from metamob_bayes.display import summary_of
from metamob_bayes.models.nodes import Node
from metamob_bayes.models.tree import Tree
from metamob_bayes.report.formatting import (
    count,
    decimals_for,
    fixed,
    p_value,
    paragraphs,
    plural,
    some,
    table,
    untested_lines,
    wrapped,
)
from metamob_bayes.report.sections import effect_cells, heading, note_lines, term_lines, variation_lines

_NAMES = {"metamob-si": "metaMOB-SI", "metamob-ri": "metaMOB-RI", "mob-ri": "MOB-RI", "mob": "MOB"}
_VERDICTS = {
    "effect": "the treatment effect differs ({})",
    "prognosis": "prognosis only; no evidence that the effect differs",
    "unclear": "unclear whether the effect differs ({})",
}


@summary_of.register
def tree_summary(tree: Tree) -> str:
    options = tree.options
    subject = "the treatment effect" if options["split_on"] == "effect" else "baseline and effect"
    settings = (
        f"Splits: {tree.test} test of {subject}; alpha = {options['alpha']:g}; "
        f"at least {count(options['min_size'])} people a subgroup."
        + (
            f" Pruning by {options['prune'].upper()} took away {plural(tree.pruned, 'split')}."
            if options["prune"]
            else ""
        )
    )
    return paragraphs(
        heading(tree, f"{_NAMES[options['model']]} tree"),
        _branches(tree),
        subgroup_lines(tree, tree.subgroups),
        term_lines(tree, tree.coefficients),
        variation_lines(tree) + wrapped(settings),
        note_lines(tree, *_notes(tree)),
    )


def _branches(tree: Tree) -> list[str]:
    if tree.root.split is None:
        if tree.pruned:
            return ["No split: none outlasted pruning."]
        tested = len(tree.options["moderators"]) - len(tree.untested)
        if not tested or tree.options["max_depth"] == 0:
            return ["No split: no moderator was tested."]
        return [f"No split: no evidence of subgroups in the {tested} moderator{'s' * (tested != 1)} tested."]
    splits, lines, leaves = iter(tree.splits.to_dict("records")), [], 0
    pending: list[tuple[Node, str, str]] = [(tree.root, "", "")]
    while pending:
        node, branch, indent = pending.pop()
        if node.split is None:
            lines.append(f"{branch}  -> subgroup {leaves}")
            leaves += 1
            continue
        row, name = next(splits), node.split.coding.name
        verdict = _VERDICTS[row["kind"]].format(
            f"adjusted {p_value(row['p_effect'])}" if row["p_effect"] >= 0 else "no trial spans it"
        )
        lines += [branch] * bool(branch) + [f"{indent}Split on {name} ({p_value(row['p'])}): {verdict}"]
        for child, corner, stem in zip(node.children[::-1], ("`-- ", "|-- "), ("    ", "|   "), strict=True):
            pending.append((child, f"{indent}{corner}{child.conditions[name]}", indent + stem))
    return lines


def subgroup_lines(tree: Tree, subgroups: pd.DataFrame) -> list[str]:
    header, cells = effect_cells(tree, subgroups)
    own = [name for name in ("tau1", "tau0", "rho") if name in subgroups]
    rows = [
        [
            str(position),
            count(row["n_control"]),
            count(row["n_treated"]),
            *effects,
            *(fixed(row[name], decimals_for(abs(row[name]))) for name in own),
            row["rule"],
        ]
        for position, row, effects in zip(subgroups.index, subgroups.to_dict("records"), cells, strict=True)
    ]
    return table(["Subgroup", "Control", "Treated", *header, *own, "Rule"], rows, left=(0, 6 + len(own)))


def _notes(tree: Tree) -> list[str]:
    notes = untested_lines(tree.untested)
    notes += [
        f"{name} is missing for the whole of trial {some(trials)}. Those people count, but do not inform "
        "splits on it, and follow the larger side of one. To place them by their own values, use mb.impute first."
        for name, trials in tree.absent.items()
        if name not in tree.untested
    ]
    if tree.root.split is not None and "effect" not in set(tree.splits["kind"]):
        notes.append(
            "No split shows clearly that the treatment effect differs, so the differences between the "
            "subgroups' effects may be chance."
        )
    if tree._pool and tree.root.split is not None:
        notes.append("Each imputation places people by its own values, so the subgroups' sizes are averages.")
    if tree.root.split is not None:
        notes.append(
            "The intervals take the subgroups as given. They do not allow for the search that found them."
            if tree.options["intervals"] == "plain"
            else "The intervals allow for the search that found the subgroups, so they can be lopsided. "
            "The estimates do not, and tend to overstate differences."
        )
    return notes
