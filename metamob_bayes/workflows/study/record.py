"""The runs of a study in SQLite, whose transactions leave whole rows after a kill."""

import contextlib
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from metamob_bayes.errors import InputError
from metamob_bayes.workflows.study.scores import Scored, Scores
from metamob_bayes.workflows.versions import version_of

FILE = "runs.sqlite"
_SCORES = ", ".join(Scores._fields)
_SCHEMA = f"""
    CREATE TABLE IF NOT EXISTS library (version TEXT);
    CREATE TABLE IF NOT EXISTS cells (cell INTEGER PRIMARY KEY, setting TEXT, method TEXT, UNIQUE (setting, method));
    CREATE TABLE IF NOT EXISTS runs (cell, seed, reason, {_SCORES}, PRIMARY KEY (cell, seed)) WITHOUT ROWID;
"""


class Record:
    """A cell is one method in one setting."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def cell(self, setting: str, method: str) -> int:
        keys = setting, method
        self.connection.execute("INSERT OR IGNORE INTO cells (setting, method) VALUES (?, ?)", keys)
        query = "SELECT cell FROM cells WHERE setting = ? AND method = ?"
        return self.connection.execute(query, keys).fetchone()[0]

    def read(self, cell: int, seeds: range) -> Scored:
        query = f"SELECT seed, reason, {_SCORES} FROM runs WHERE cell = ? AND seed >= ? AND seed < ? ORDER BY seed"
        rows = self.connection.execute(query, (cell, seeds.start, seeds.stop)).fetchall()
        scores = np.array([row[2:] for row in rows], float).reshape(-1, len(Scores._fields))
        return Scored([row[0] for row in rows], scores, [row[1] for row in rows])

    def add(self, by_cell: Mapping[int, Scored]) -> None:
        rows = [
            (cell, seed, reason, *scores)
            for cell, scored in by_cell.items()
            for seed, scores, reason in zip(scored.seeds, scored.scores.tolist(), scored.reasons, strict=True)
        ]
        with self.connection:
            self.connection.executemany(
                f"INSERT OR REPLACE INTO runs VALUES (?, ?, ?{', ?' * len(Scores._fields)})", rows
            )


@contextlib.contextmanager
def open_record(folder: Path | None) -> Iterator[Record]:
    """Without a folder, in memory."""
    version = version_of()
    try:
        if folder is not None:
            if folder.is_dir() and not (folder / FILE).exists() and any(folder.iterdir()):
                raise InputError(f"{folder} holds other files, and no study. Name a new or empty folder.")
            folder.mkdir(parents=True, exist_ok=True)
        # The batch runner hands over one result at a time, but from any of its threads.
        connection = sqlite3.connect(folder / FILE if folder else ":memory:", check_same_thread=False)
        with contextlib.closing(connection):
            connection.executescript(_SCHEMA)
            with connection:
                connection.execute(
                    "INSERT INTO library SELECT ? WHERE NOT EXISTS (SELECT * FROM library)", [version]
                )
            yield Record(connection)
    except (OSError, sqlite3.Error) as error:
        raise InputError(
            f"Cannot keep the study's runs in {folder}: {error}. Those already written are kept. Free the folder, "
            "or name another."
        ) from error


def require_same_release(record: Record, folder: Path | None) -> None:
    """Another release may fit otherwise, so its runs can be read but not added to."""
    (begun,) = record.connection.execute("SELECT version FROM library").fetchone()
    if begun != (version := version_of()):
        raise InputError(
            f"The study in {folder} was begun by version {begun}, and this is {version}, whose fits may differ. "
            f"Finish it with {begun}, or name a new folder."
        )
