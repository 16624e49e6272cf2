"""Settings and fixtures for every test."""

import importlib
import json
import os
import tempfile
from pathlib import Path

import jax
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

REFERENCE = Path(__file__).parent / "reference"
REAL_TRIAL_PREFIX = "../data/"

# An example that triggers a compilation takes seconds, so time limits would fail at random.
settings.register_profile(
    "repeatable", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")


def pytest_configure(config):
    """Keep compiled programs out of the user's cache. This runs before any test imports the package."""
    if hasattr(config, "cache"):
        folder = config.cache.mkdir("xdg")
    else:
        temporary = tempfile.TemporaryDirectory()
        config.add_cleanup(temporary.cleanup)
        folder = temporary.name
    os.environ["XDG_CACHE_HOME"] = str(folder)
    if config.getoption("numprocesses", None):
        # ArviZ 0.23 stamps a file there at the day's first import, and fails if two workers do so at once.
        importlib.import_module("arviz")


@pytest.fixture(scope="module", autouse=True)
def _optimization(request):
    """Most tests run a program once or twice, so it is compiled in half the time, without machine optimization."""
    hasty = request.node.get_closest_marker("optimized") is None
    jax.config.update("jax_disable_most_optimizations", hasty)
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = str(hasty)


@pytest.fixture(scope="session")
def expected():
    """What R returned on the reference data."""
    return json.loads((REFERENCE / "expected.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="session")
def load_data():
    """A function from an entry's "data" field, such as "effect" or "../data/opt", to a fresh frame."""

    def load(name):
        folder = REFERENCE
        if name.startswith(REAL_TRIAL_PREFIX):
            folder = os.environ.get("METAMOB_BAYES_TRIAL_DATA")
            if not folder:
                pytest.skip("METAMOB_BAYES_TRIAL_DATA does not name a folder of real trials")
        path = Path(folder) / f"{name.removeprefix(REAL_TRIAL_PREFIX)}.csv"
        return pd.read_csv(path, keep_default_na=False, na_values=[""])

    return load
