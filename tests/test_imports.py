"""Importing the library costs little more than importing JAX and pandas."""

import subprocess
import sys
from pathlib import Path

ADDED = """
import sys, jax, pandas
before = set(sys.modules)
import metamob_bayes
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""


def test_no_other_library_is_imported():
    root = Path(__file__).parent.parent
    added = subprocess.run(
        [sys.executable, "-c", ADDED], cwd=root, check=True, capture_output=True, text=True
    )
    # The standard library has modules whose names depend on the platform.
    libraries = {name for name in added.stdout.split() if not name.startswith("_")}
    assert libraries - {"jax", "jaxlib", "numpy", "pandas", "pyarrow"} == {"metamob_bayes"}
