PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-platforms lint benchmark accuracy

demo: .venv/spark.installed
	$(BIN)/mfspark demo

test: .venv/test.installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m 'not platform'

test-platforms: .venv/test.installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m platform

lint: .venv/test.installed .venv/lint.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/benchmark.installed
	$(BIN)/python -m benchmarks $(ARGS)

accuracy: .venv/benchmark.installed
	$(BIN)/python -m benchmarks --accuracy $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "mfspark needs Python 3.11 or newer. Name one, as in: make demo PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

# Each extra of pyproject.toml is installed once.
.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
