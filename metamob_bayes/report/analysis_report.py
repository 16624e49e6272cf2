"""An analysis as text and as a plot."""

from metamob_bayes.display import plot_of, summary_of
from metamob_bayes.errors import InputError
from metamob_bayes.report.formatting import paragraphs, wrapped
from metamob_bayes.report.html.findings import findings
from metamob_bayes.workflows.analysis.result import Analysis


@summary_of.register
def analysis_summary(analysis: Analysis) -> str:
    return paragraphs(*(wrapped(f"{one.headline} {one.detail}") for one in findings(analysis)))


@plot_of.register
def analysis_plot(analysis: Analysis, ax: object) -> object:
    if (result := analysis.tree or analysis.trial_effects or analysis.average) is None:
        raise InputError("No model could be fitted, so there is nothing to plot. The reasons are in not_run.")
    return result.plot(ax)
