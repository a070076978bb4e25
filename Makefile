# The newest Python that all dependencies have wheels for, if it is installed.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
# For the tests and the benchmark on Spark 3.5, which runs on no newer Java.
export JAVA_17_HOME ?= $(firstword $(wildcard /usr/lib/jvm/java-17-*))
BIN := .venv/bin
INSTALL ?= $(BIN)/pip install
# Container images set it, and then each of the many Python processes compiles its imports anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-platforms test-extended lint package benchmark accuracy

demo: .venv/spark.installed .venv/report.installed
	$(BIN)/mfspark demo

test: .venv/test.installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m 'not platform and not extended'

test-platforms: .venv/test.installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m 'platform and not extended'

test-extended: .venv/test.installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m extended

lint: .venv/test.installed .venv/lint.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The wheel, and an environment with it for spark-submit's --archives. Spark brings its own pyspark.
package: | $(BIN)/python
	rm -rf build/environment dist/mfspark-*.whl
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir dist .
	$(PYTHON) -m venv --without-pip build/environment
	$(BIN)/pip --python build/environment install --quiet dist/mfspark-*.whl pandas "pandas<3; python_version<'3.15'"
	tar -C build/environment -c . | gzip --fast > dist/environment.tar.gz

benchmark: .venv/benchmark.installed
	$(BIN)/python -m benchmarks $(ARGS)

accuracy: .venv/benchmark.installed
	$(BIN)/python -m benchmarks --accuracy $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "mfspark needs Python 3.11 or newer. Name one, as in: make demo PYTHON=python3.14")'
	$(PYTHON) -m venv .venv

# Each extra of pyproject.toml is installed once.
.venv/%.installed: pyproject.toml | $(BIN)/python
	$(INSTALL) --quiet --editable '.[$*]'
	@touch $@
