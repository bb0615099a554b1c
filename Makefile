PYTHON ?= python3
NEWER ?= python3.12
DEVICE ?= cpu
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test lint bench accuracy endurance docs test-inductor test-versions

demo: $(READY)
	$(BIN)/python examples/demo.py

test: $(READY)
	DEVICE=$(DEVICE) $(BIN)/python -m pytest -n 2 -q

test-inductor: $(READY)
	$(BIN)/python -m pytest -n 2 -q tests/adapters/torch/inductor.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(READY)
	$(BIN)/python -m benchmarks.speed $(ARGS) --device $(DEVICE)

accuracy endurance: $(READY)
	$(BIN)/python -m benchmarks.$@ $(ARGS)

docs: $(READY)
	$(BIN)/python docs/reference.py
	$(BIN)/mkdocs build --strict

# NumPy alone, and then beside the newest JAX.
test-versions:
	$(NEWER) -m venv --clear .venv-versions
	.venv-versions/bin/pip install --quiet --editable .
	.venv-versions/bin/python -m tests.numpy_alone
	.venv-versions/bin/pip install --quiet jax pytest pytest-timeout pytest-xdist
	.venv-versions/bin/python -m pytest -n 2 -q tests/adapters/jax

$(READY): requirements.txt pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	$(BIN)/python -m compileall -q rules adapters
	touch $@
