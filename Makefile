PYTHON ?= python3
BIN := .venv/bin
MUSHROOM := .tools/mushroom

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

bench: .venv/installed-bench $(MUSHROOM)/installed
	$(BIN)/python -m compileall -q tdoffline
	$(BIN)/python -m benchmarks.race --mushroom $(MUSHROOM)/bin/python

# This rival brings PyTorch and pins of its own, so it is kept apart.
$(MUSHROOM)/installed:
	$(PYTHON) -m venv $(MUSHROOM)
	$(MUSHROOM)/bin/pip install -q torch==2.13.0 mushroom-rl==1.10.1
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
