"""The report's folder: checked before the work, and written whole or not at all."""

import os
import tempfile
from pathlib import Path

from metamob_bayes.errors import InputError
from metamob_bayes.report.html.page import render
from metamob_bayes.report.html.tables import AVERAGE, TABLES, tables_of
from metamob_bayes.report.safe_csv import csv_text
from metamob_bayes.workflows.analysis.result import Analysis, write_report
from metamob_bayes.workflows.outputs import require_free
from metamob_bayes.workflows.saving.files import save

REPORT = Path("report.html")
MODELS = ("average", "tree", "effect_model", "risk_model", "posterior", "effect_posterior")
_OURS = (
    *(Path("tables", f"{name}.csv") for name in (AVERAGE, *TABLES)),
    *(Path("models", f"{name}.metamob") for name in MODELS),
    REPORT,
)
"""All that a report may hold, and so all that replacing one may remove. The page is the last to arrive."""


def require_room(folder: Path, overwrite: bool) -> None:
    try:
        for place in (folder, folder / "tables", folder / "models"):
            nearest = next(one for one in (place, *place.absolute().parents) if os.path.lexists(one))
            if not nearest.is_dir():
                raise InputError(f"{nearest} is a file, so the report cannot go in {folder}. Name a folder.")
            tempfile.TemporaryDirectory(dir=nearest, prefix=".").cleanup()
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}. Name another folder.") from error
    for name in reversed(_OURS):
        require_free(folder / name, overwrite)


@write_report.register
def write_folder(analysis: Analysis, folder: str | os.PathLike[str], overwrite: bool) -> Path:
    folder = Path(folder).expanduser()
    require_room(folder, overwrite)
    nearest = next(one for one in (folder, *folder.absolute().parents) if one.exists())
    try:
        with tempfile.TemporaryDirectory(dir=nearest, prefix=".unfinished-") as scratch:
            staged = Path(scratch, "new")
            _fill(analysis, staged)
            require_room(folder, overwrite)  # Another run may have finished meanwhile.
            if folder.exists():
                _swap(staged, folder, Path(scratch, "old"))
            else:
                folder.parent.mkdir(parents=True, exist_ok=True)
                staged.rename(folder)
    except OSError as error:
        raise InputError(f"Cannot write the report in {folder}: {error.strerror}.") from error
    return folder / REPORT


def _fill(analysis: Analysis, folder: Path) -> None:
    for part in ("tables", "models"):
        (folder / part).mkdir(parents=True)
    for name, table in tables_of(analysis).items():
        text = csv_text(table.reset_index(allow_duplicates=True))
        (folder / "tables" / f"{name}.csv").write_text(text, "utf-8", newline="")
    models = {
        f"models/{name}.metamob": fit for name in MODELS if (fit := getattr(analysis, name)) is not None
    }
    for name, fit in models.items():
        save(fit, folder / name)
    (folder / REPORT).write_text(render(analysis, list(models)), "utf-8")


def _swap(new: Path, folder: Path, old: Path) -> None:
    """Other files in the folder stay. If anything interrupts the moves, those made so far are undone."""
    moves = [(folder / name, old / name) for name in reversed(_OURS) if os.path.lexists(folder / name)]
    moves += [(new / name, folder / name) for name in _OURS if (new / name).exists()]
    begun = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            begun.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(begun):
            if not os.path.lexists(source):
                target.replace(source)
        raise
