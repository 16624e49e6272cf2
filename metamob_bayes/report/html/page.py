"""The HTML page."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from metamob_bayes.report.formatting import count, plural
from metamob_bayes.report.html import estimates, predictions
from metamob_bayes.report.html.findings import findings
from metamob_bayes.report.html.glossary import glossary_section, measure_meaning
from metamob_bayes.report.html.methods import methods_section
from metamob_bayes.report.html.parts import Picture, Section, Table
from metamob_bayes.report.html.tables import for_sharing
from metamob_bayes.report.html.words import Words
from metamob_bayes.workflows.analysis.result import STEPS, Analysis

_SECTIONS = (
    estimates.average_section,
    estimates.subgroup_section,
    estimates.screen_section,
    predictions.model_section,
    predictions.validation_section,
    predictions.rule_section,
    estimates.data_section,
    glossary_section,
    methods_section,
)


def render(analysis: Analysis, models: Sequence[str]) -> str:
    """`models` are the files beside the page."""
    import jinja2  # Only a report needs it.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["table"] = lambda block: isinstance(block, Table)
    environment.tests["picture"] = lambda block: isinstance(block, Picture)
    words, ipd, shared = Words.of(analysis), analysis.ipd, for_sharing(analysis)
    people = analysis.average.n if analysis.average else len(ipd._coded.frame)
    return environment.get_template("report.html").render(
        outcome=words.outcome,
        scope=(
            f"{count(people)} people in {plural(len(ipd._coded.trial.levels), 'trial')} ({ipd.roles.trial}), with "
            f"{plural(len(analysis._plan.covariates), 'baseline covariate')}. Effects compare "
            f"{ipd.roles.treatment} = {ipd.arms.treated} with the control, {ipd.arms.control}."
            + (f" {words.better.capitalize()} is better." if words.better else "")
        ),
        findings=findings(analysis),
        measure=measure_meaning(words) if analysis.average else "",
        sections=[_with_steps(make(shared, words), shared) for make in _SECTIONS],
        models=models,
    )


def _with_steps(section: Section, analysis: Analysis) -> dict[str, Any]:
    not_run: dict[tuple[str, bool], list[str]] = {}
    for name in section.steps:
        if name in analysis.not_run:
            not_run.setdefault((analysis.not_run[name], name in analysis.failed), []).append(STEPS[name])
    results = {name: getattr(analysis, name) for name in section.steps if name not in analysis.not_run}
    return {
        "title": section.title,
        "blocks": section.blocks,
        "not_run": [("; ".join(names), reason, failed) for (reason, failed), names in not_run.items()],
        "warnings": [
            (STEPS[name], text) for name in section.steps for text in analysis.warnings.get(name, ())
        ],
        # The audit and plain tables are already shown.
        "summaries": [
            (STEPS[name], repr(result))
            for name, result in results.items()
            if name != "audit" and type(result) is not pd.DataFrame
        ],
    }
