PYTHON ?= python3
BIN := .venv/bin
# A file's tests stay in one process, so that its fixtures are made once.
WORKERS ?= -n auto --maxprocesses 4 --dist loadfile
# The processes fill the cores, and BLAS's waiting threads would only slow them.
test test-oldest: export OPENBLAS_NUM_THREADS = 1

.PHONY: demo test test-deep test-oldest test-wheel lint docs bench

demo: .venv/installed
	$(BIN)/python reproduce.py --repeats 5

test: .venv/installed-dev
	$(BIN)/python -m pytest $(WORKERS)

test-deep: .venv/installed-deep
	$(BIN)/python -m pytest -m deep

# Each lower bound of setup.cfg becomes a pin.
test-oldest:
	$(PYTHON) -m venv --clear .venv-oldest
	sed -n 's/^    \([A-Za-z0-9-]*\)[][a-z]*>=/\1==/p' setup.cfg > .venv-oldest/pins.txt
	.venv-oldest/bin/python -m pip install --quiet -c .venv-oldest/pins.txt -e ".[formats,heic,raw,dask,window]" pytest hypothesis numpydoc \
		pycocotools "playwright<1.63" pytest-xdist tbb
	.venv-oldest/bin/python -m pytest $(WORKERS)

test-wheel:
	PYTHON=$(PYTHON) bash .ci/wheel

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-deep
	$(BIN)/python benchmarks/bag_kernels.py
	$(BIN)/python benchmarks/fits.py corel-shape 20000-bags 200000-bags tagger tagger-100-labels tagger-corel-shape start-up start-up-large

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
