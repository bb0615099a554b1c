PYTHON ?= python3
NEWER ?= python3.12
DEVICE ?= cpu
BIN := .venv/bin
READY := .venv/.ready
WORKERS ?= 2
CORE := tests/core tests/backends tests/adapters/test_transforms.py tests/translations tests/testing tests/test_samples.py
TORCH := tests/adapters/torch --ignore tests/adapters/torch/test_inductor.py
PYTEST := -m pytest -n $(WORKERS) -q
PYTEST_ALL := $(PYTEST) -m ''
SPARSE_JOBS := assembly modes newton actions gaussian_fields
TEST_TOOLS := autograd basedpyright expecttest flatbuffers hypothesis mpmath mypy pytest pytest-timeout pytest-xdist

.PHONY: demo test test-all lint bench bench-structures accuracy endurance docs test-inductor test-versions
.PHONY: test-numpy-alone test-newest-jax test-newest-torch test-oldest

demo: $(READY)
	$(BIN)/python examples/demo.py

# Generated sweeps are sampled by the commit. SEED=... repeats another run's sample.
test: $(READY)
	DEVICE=$(DEVICE) $(BIN)/python $(PYTEST)

test-all: $(READY)
	DEVICE=$(DEVICE) $(BIN)/python $(PYTEST_ALL)

test-inductor: $(READY)
	$(BIN)/python $(PYTEST_ALL) tests/adapters/torch/test_inductor.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# ARGS name options of one script, so with them only that script runs.
bench: $(READY) $(if $(ARGS),,bench-structures)
	$(BIN)/python -m benchmarks.speed $(ARGS) --device $(DEVICE)

bench-structures: .venv/.peers
	$(BIN)/python -m benchmarks.structures $(ARGS)
	$(if $(ARGS),,$(foreach job,$(SPARSE_JOBS),$(BIN)/python -m benchmarks.$(job) &&) true)

accuracy endurance: $(READY)
	$(BIN)/python -m benchmarks.$@ $(ARGS)

docs: $(READY)
	$(BIN)/mkdocs build --strict

test-versions: test-numpy-alone test-newest-jax test-oldest test-newest-torch

test-numpy-alone: .venv-numpy-alone/.ready
	$(<D)/bin/python -m tests.numpy_alone

test-newest-jax: .venv-newest-jax/.ready
	$(<D)/bin/python $(PYTEST_ALL) tests/adapters/jax

test-newest-torch: .venv-newest-torch/.ready
	$(<D)/bin/python $(PYTEST_ALL) $(TORCH)

# Every dependency, torch and JAX included, at its lower bound in pyproject.toml.
test-oldest: .venv-oldest/.ready
	$(<D)/bin/python $(PYTEST_ALL) $(CORE) $(TORCH)

.venv/.peers: $(READY)
	$(BIN)/python -m pip install --quiet -r requirements.txt --editable '.[bench]'
	touch $@

.venv-numpy-alone/.ready: pyproject.toml
	$(NEWER) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable .
	touch $@

.venv-newest-jax/.ready: pyproject.toml
	$(NEWER) -m venv $(@D)
	$(@D)/bin/pip install --quiet --upgrade --editable . jax $(TEST_TOOLS)
	touch $@

.venv-newest-torch/.ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --upgrade --editable '.[torch,jax]' torch $(TEST_TOOLS)
	touch $@

# pip cannot resolve to the lowest versions. Without --upgrade, uv keeps a newer one that it finds.
.venv-oldest/.ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet uv
	$(@D)/bin/uv pip install --quiet --python $(@D) --upgrade --resolution lowest-direct \
		--editable '.[torch,jax]'
	$(@D)/bin/pip install --quiet $(TEST_TOOLS)
	touch $@

$(READY): requirements.txt pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	$(BIN)/python -m compileall -q rules adapters
	touch $@
