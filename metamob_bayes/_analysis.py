"""Public names."""

from metamob_bayes.report import audit_plot, tree_plot  # noqa: F401  They register themselves.
from metamob_bayes.report.html import folder  # noqa: F401
from metamob_bayes.workflows.analysis.result import Analysis
from metamob_bayes.workflows.analysis.steps import analyze

__all__ = ["Analysis", "analyze"]
