"""The releases that made a result."""

import importlib.metadata


def version_of(package: str = "metamob-bayes") -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "unknown"  # Run from its source, without being installed.
