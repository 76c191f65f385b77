# Every target sets up what it needs. Only Python 3.11+ and make are assumed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Tests are mostly compilation, which uses one core, so each core gets a worker.
PYTEST := $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile
# Their slow tests check numbers, so they run the very code that users get.
NUMERICAL := tests/inference tests/solvers

.PHONY: demo test test-full test-jax test-bounds lint docs bench bench-device

demo: $(VENV)/.package
	$(BIN)/python -m experiments.demo

test: $(VENV)/.dev
	$(PYTEST) -m "not slow"

# Everything in `test`, and the real-data optima, scripts and notebooks.
test-full: test
	$(PYTEST) -m slow --optimised $(NUMERICAL)
	$(PYTEST) -m slow $(addprefix --ignore=,$(NUMERICAL))

# The oldest JAX supported, then the newest, which needs a newer Python.
NEWEST_PYTHON ?= python3.13
test-jax:
	$(MAKE) test VENV=.venv-oldest PINS='jax==0.7.2'
	$(MAKE) test VENV=.venv-newest PYTHON=$(NEWEST_PYTHON)

# Delete the log to start afresh.
test-bounds: $(VENV)/.dev
	$(BIN)/python -m tests.solvers.random_problems --count 5000 --log results/bounds.jsonl

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The manual as a site, in build/site. A broken link fails the build.
docs: $(VENV)/.dev
	$(BIN)/python docs/site/gather.py
	$(BIN)/zensical build --clean --strict --config-file build/mkdocs.yml

bench: $(VENV)/.dev
	$(BIN)/python -m experiments.benchmarks

# Tests and times the accelerator that JAX finds, beside the CPU, in under ten minutes.
bench-device: $(VENV)/.dev
	$(BIN)/python -m experiments.benchmarks.device

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.package: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable . $(PINS)
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]' $(PINS)
	touch $@ $(VENV)/.package
