PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs bench

demo: .venv/installed
	$(BIN)/tdoffline collect -o build/demo.parquet --overwrite
	$(BIN)/tdoffline learn build/demo.parquet

test: .venv/installed-test
	$(BIN)/pytest -n auto

lint: .venv/installed-test .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	$(BIN)/python docs/reference.py > docs/cli.md

bench: .venv/installed-bench
	$(BIN)/python -m compileall -q tdoffline
	$(BIN)/python -m benchmarks.race

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
