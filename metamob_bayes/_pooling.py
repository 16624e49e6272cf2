"""Public names."""

from metamob_bayes.models.forests.dependence import PartialDependence
from metamob_bayes.models.forests.forest import forest
from metamob_bayes.models.forests.result import Forest
from metamob_bayes.report import forest_text, screening_plots, screening_text  # noqa: F401  They register.
from metamob_bayes.workflows.screening.chain import ScreenedTree, Screening, screen, screened_tree
from metamob_bayes.workflows.screening.interaction_table import Interactions
from metamob_bayes.workflows.screening.interactions import moderators
from metamob_bayes.workflows.screening.stability import Stability, stability

__all__ = [
    "Forest",
    "Interactions",
    "PartialDependence",
    "ScreenedTree",
    "Screening",
    "Stability",
    "forest",
    "moderators",
    "screen",
    "screened_tree",
    "stability",
]
