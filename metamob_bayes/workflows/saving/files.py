"""Save a fitted model to a file, and load it again."""

import os
from pathlib import Path
from typing import Any

from metamob_bayes.errors import InputError
from metamob_bayes.families import NodeModel
from metamob_bayes.workflows.outputs import require_free
from metamob_bayes.workflows.saving import archive
from metamob_bayes.workflows.saving.kinds import KINDS, describe, kind_of, rebuild
from metamob_bayes.workflows.saving.loaded import Loaded


def save(fit: object, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write a fitted model to one file, which holds no participant rows and opens in every later release.

    Args:
        fit: Any model, tree, forest or posterior, fitted or loaded.
        path: The file, by convention ending in .metamob. It appears whole or not at all.
        overwrite: Whether to replace a file that is already there.
    """
    kind_of(fit)
    path = _as_path(path)
    require_free(path, overwrite)
    manifest = archive.manifest_of(describe(fit))
    if isinstance(fit, Loaded):
        manifest["library_version"] = fit.library_version
    archive.write_archive(manifest, path, overwrite)


def load(path: str | os.PathLike[str], *, node_model: NodeModel | None = None) -> Any:
    """Read a model that `save` wrote. It predicts, prints and plots as the original did.

    Args:
        path: The file. Nothing in it is run as code.
        node_model: The one that the model was fitted with, if that has a `mean` and you want expected outcomes.
    """
    path = _as_path(path)
    if node_model is not None and not isinstance(node_model, NodeModel):
        raise InputError(f"node_model={node_model!r} must be the NodeModel that the model was fitted with.")
    manifest = archive.read_archive(path)
    with archive.reporting_damage(path):
        if (kind := manifest["model"]["kind"]) not in KINDS:
            raise archive.newer(path, manifest, f"holds a model of the kind {kind!r}")
        return rebuild(manifest["model"], manifest["library_version"], node_model)


def _as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(
            f"This value of type {type(path).__name__} is no path. Name a file, such as 'model.metamob'."
        )
    return Path(path).expanduser()
