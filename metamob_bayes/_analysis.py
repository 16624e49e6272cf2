"""Public names."""

from metamob_bayes.report import audit_plot, tree_plot  # noqa: F401  They register themselves.

__all__: list[str] = []
