PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all lint gpu

demo: .venv/installed
	$(BIN)/jaxrecon demo

test: SELECT := -m 'not slow'
test test-all: .venv/installed-test
	$(BIN)/pytest $(SELECT) -n 2 --dist loadfile --jaxtyping-packages=jaxrecon.sampling,jaxrecon.source,jaxrecon.spectrum,jaxrecon.transport,beartype.beartype

lint: .venv/installed-lint .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright --threads 2
	$(BIN)/lint-imports

# Installs nothing, and ends within 8 minutes: the benchmarks get the time that the tests leave.
gpu:
	@end=$$(($$(date +%s) + 465)); \
	XLA_PYTHON_CLIENT_PREALLOCATE=false timeout -k 5 270 $(PYTHON) -m pytest -n 4 tests/test_gpu.py; \
	tested=$$?; \
	$(PYTHON) -m jaxrecon bench --time-limit $$((end - $$(date +%s))) $(BENCH_OPTIONS) && exit $$tested

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
