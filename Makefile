# Each target sets up what it needs: a virtual environment, the dependencies, and the Kubernetes programs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PLUGINS := $(wildcard plugins/*)
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: demo test test-all e2e lint simulate bench soak dist clean

demo: $(VENV)/installed
	$(BIN)/rayop local run --config examples/demo/config.yaml examples/demo/job.yaml

# Real Ray runs alone, since it gives up on a node that takes 30 s to start.
test: $(VENV)/installed
	$(BIN)/pytest -n 3 --dist loadfile -m "not slow and not ray"
	$(BIN)/pytest -m "ray and not slow"

test-all: $(VENV)/installed
	$(BIN)/pytest

# It needs root and some of Debian's packages: see tests/e2e/README.md.
e2e: $(VENV)/installed
	$(BIN)/python -m tests.e2e.node $(BIN)/pytest tests/e2e $(ARGS)

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

simulate: $(VENV)/installed
	SIMULATION_EXAMPLES=10000 SIMULATION_SEED=$${SEED:-$$(date +%s)} $(BIN)/pytest -s tests/simulation -k hold

bench: $(VENV)/installed
	$(BIN)/python -m benchmarks $(ARGS)

soak: $(VENV)/installed
	$(BIN)/python -m benchmarks.soak $(ARGS)

dist: $(VENV)/installed
	for project in . $(PLUGINS); do $(BIN)/python -m build --no-isolation --outdir dist $$project || exit 1; done

clean:
	rm -rf $(VENV) dist

$(VENV)/installed: pyproject.toml $(wildcard plugins/*/pyproject.toml)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "rayop needs Python 3.11 or later: set PYTHON=")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[local,dev]' $(addprefix --editable ,$(PLUGINS))
	touch $@
