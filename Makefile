PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NOTEBOOKS ?= notebooks/*.ipynb

.PHONY: demo test lint pytest benchmark notebooks

demo: $(VENV)/.ready
	"$(BIN)/metamob-bayes" demo --out demo-report --overwrite

test: lint pytest

lint: $(VENV)/.ready-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

pytest: $(VENV)/.ready-dev
	"$(BIN)/pytest" -n 2 $(ARGS)

benchmark: $(VENV)/.ready
	"$(BIN)/python" -m benchmarks.table $(ARGS)

# Progress bars stay out of the saved outputs.
notebooks: $(VENV)/.ready-notebooks
	TQDM_DISABLE=1 "$(BIN)/python" -m nbconvert --execute --inplace --coalesce-streams \
		--ExecutePreprocessor.record_timing=False $(NOTEBOOKS)

# The stamp is written last, so an interrupted setup runs again. It starts from nothing only where the
# folder is marked as this rule's own unfinished work: an environment that you supply is never deleted.
$(VENV)/.ready: pyproject.toml
	@"$(PYTHON)" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "metamob-bayes needs Python 3.11 or later, and '$(PYTHON)' is older or missing." >&2; \
		echo "Name another one: make $(or $(MAKECMDGOALS),demo) PYTHON=/path/to/python3.11" >&2; \
		exit 1; }
	@if [ -e "$(VENV)/.unfinished" ]; then rm -rf "$(VENV)"; fi
	@[ -e "$(VENV)" ] || { mkdir -p "$(VENV)" && touch "$(VENV)/.unfinished"; }
	@"$(BIN)/python" -m pip --version >/dev/null 2>&1 || "$(PYTHON)" -m venv "$(VENV)"
	"$(BIN)/python" -m pip install --quiet --editable .
	@rm -f "$(VENV)/.unfinished"
	@touch "$@"

$(VENV)/.ready-dev $(VENV)/.ready-notebooks: $(VENV)/.ready-%: $(VENV)/.ready
	"$(BIN)/python" -m pip install --quiet --editable ".[$*]"
	@touch "$@"
