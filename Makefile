PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-deep lint bench

demo: .venv/installed
	$(BIN)/python reproduce.py

test: .venv/installed-dev
	$(BIN)/python -m pytest

test-deep: .venv/installed-deep
	$(BIN)/python -m pytest -m deep

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-deep
	$(BIN)/python benchmarks/kernels.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/installed-dev: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	touch $@ .venv/installed

# TORCH pins a build, as in TORCH=torch==2.13.0.
.venv/installed-deep: setup.cfg .venv/installed-dev
	$(BIN)/python -m pip install --quiet $(TORCH) -e ".[dev,deep]"
	touch $@
