# Every target sets up what it needs from python3 and make alone.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --no-compile
RUNTIME := $(VENV)/runtime.stamp
DEV := $(VENV)/dev.stamp
# Bytecode is made as modules are first imported. It must be kept, since tests start many processes.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run compiled test test-slow test-ecosystem lint format generate lock

run: $(RUNTIME)
	exec $(BIN)/tensorwire serve $(ARGS)

compiled: $(RUNTIME)
	$(BIN)/tensorwire compile

# Most of their time goes on starting processes, or on crowds of requests.
SLOW_TESTS := tests/cli/test_lifecycle.py tests/docs/test_docs.py::test_examples \
	$(addprefix tests/api/test_,bounds.py neighbours.py traces.py) \
	tests/store/test_disk.py tests/test_packaging.py

# The third worker uses the time that the others spend waiting on servers.
PYTEST := $(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

test: $(DEV) compiled
	$(PYTEST) $(SLOW_TESTS:%=--deselect %) $(ARGS)

test-slow: $(DEV) compiled
	$(PYTEST) $(SLOW_TESTS) $(ARGS)

# Tests that need more than Python. Each file in make/ adds its own.
test-ecosystem:

lint: $(DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

format: $(DEV)
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .

# Rewrites the files that derive from the op declarations.
generate: $(DEV)
	$(BIN)/tensorwire openapi > openapi/openapi.json
	$(BIN)/tensorwire openapi --core > openapi/core.json
	$(BIN)/python -m docs.reference

# Pins each requirements/*.in, for every supported Python. ARGS=--upgrade moves the pins on.
LOCK := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
lock: $(RUNTIME)
	$(INSTALL) uv
	$(LOCK) $(ARGS) pyproject.toml -c requirements/constraints.in -o requirements/runtime.txt
	for list in $(filter-out %/constraints.in,$(wildcard requirements/*.in)); do \
		$(LOCK) $(ARGS) $$list -o $${list%.in}.txt || exit; done

$(RUNTIME): pyproject.toml requirements/runtime.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(INSTALL) -r requirements/runtime.txt
	$(INSTALL) -e .
	touch $@

$(DEV): $(RUNTIME) requirements/dev.txt
	$(INSTALL) -r requirements/dev.txt
	touch $@

include $(wildcard make/*.mk)
