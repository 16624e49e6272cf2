"""Each notebook runs at a reduced size, and is saved with the clean outputs of one whole run."""

import json
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from test_docs import broken_links

FOLDER = Path(__file__).parent.parent / "notebooks"
MAX_BYTES = 600_000
MACHINE_PATH = re.compile(r"/(tmp|home|root|work|Users|opt|usr|var)/|site-packages|[A-Z]:\\")

# These replace the names in a notebook's cell tagged "parameters". They keep to shapes that other tests compile.
REDUCED = {
    "FOLDS": 2,
    "IMPUTATIONS": 2,
    "INDICATORS": 5,
    "PROCESSES": False,
    "REPLICATES": 3,
    "RUNS": 2,
    "SCHOOLS": 8,
    "TREES": 10,
    "TREE_RUNS": 2,
}

every_notebook = pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)


def cells_of(path, kind):
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    return [cell for cell in cells if cell["cell_type"] == kind]


@pytest.fixture
def figures():
    """Notebooks leave their figures open, for Jupyter to show."""
    plt.switch_backend("agg")
    with plt.rc_context():
        yield
    plt.close("all")


@every_notebook
@pytest.mark.usefixtures("figures")
def test_it_runs_at_a_reduced_size(path, tmp_path, monkeypatch):
    """In this process and not in a kernel, which would start JAX and load every program again."""
    monkeypatch.chdir(tmp_path)
    namespace, reduced = {"__name__": "__main__"}, set()
    for number, cell in enumerate(cells_of(path, "code"), 1):
        code = compile("".join(cell["source"]), f"{path.name}, code cell {number}", "exec")
        exec(code, namespace)
        if "parameters" in cell["metadata"].get("tags", ()):
            reduced = set(code.co_names)
            assert reduced <= set(REDUCED), "Give each parameter a value in REDUCED."
            namespace.update({name: REDUCED[name] for name in reduced})
    assert reduced, 'No cell is tagged "parameters".'
    assert plt.get_fignums()


@every_notebook
def test_it_is_saved_with_the_outputs_of_one_clean_run(path):
    cells = cells_of(path, "code")
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    for output in outputs:
        assert output["output_type"] != "error"
        assert output.get("name") != "stderr", "A warning or a progress bar was saved."
        data = output.get("data", {})
        assert not any("widget" in kind for kind in data), "A progress bar was saved."
        assert not MACHINE_PATH.search("".join([*output.get("text", ()), *data.get("text/plain", ())]))
    assert path.stat().st_size <= MAX_BYTES


@every_notebook
def test_it_is_listed_and_its_links_resolve(path):
    readme = (FOLDER / "README.md").read_text(encoding="utf-8")
    assert f"]({path.name})" in readme
    prose = "\n".join("".join(cell["source"]) for cell in cells_of(path, "markdown"))
    assert not broken_links(path, prose + readme)
