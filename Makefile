PYTHON ?= python3
MINUTES ?= 10
FIRST ?= 0
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: help demo test lint bench soak

help: ## List these targets
	@grep -E '^[a-z]+:.*## ' Makefile | sed -E 's/:.*## /\t/'

demo: $(READY) ## Run an example for a few seconds, then simulate a month of it
	@$(BIN)/python examples/demo.py

test: $(READY) ## Run the tests
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: $(READY) ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

bench: $(READY) ## Measure asched beside its peers; ARGS may name workloads, or be --help
	$(BIN)/python -m pip install --quiet --editable '.[dev,bench]'
	$(BIN)/python -m benchmarks $(ARGS)

soak: $(READY) ## Sweep seeds for MINUTES from seed FIRST, in memory and on PostgreSQL; then try long faults on real processes
	$(BIN)/python tests/sweep.py --minutes $(MINUTES) --first $(FIRST)
	$(BIN)/python tests/overlap.py --minutes $(MINUTES) --first $(FIRST)
	SOAK=1 $(BIN)/python -m pytest -v -s tests/engine/test_outages.py

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@
