PYTHON ?= python3
BIN := .venv/bin
EXTENSION := editors/vscode

.PHONY: demo test lint bench extension test-extension live check-catalogue

demo: .venv/.ready
	$(BIN)/python examples/demo.py

test: .venv/.ready
	$(BIN)/pytest -n auto $(PYTEST_OPTIONS)

lint: .venv/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python protos/generate.py --check

bench: .venv/.ready
	$(BIN)/python -m tests.benchmarks $(BENCH_OPTIONS)

live: .venv/.ready
	tests/agents/live/run $(PYTEST_OPTIONS)

check-catalogue: .venv/.ready
	$(BIN)/python -m tests.catalogue help $(CATALOGUE_OPTIONS)

extension: $(EXTENSION)/node_modules/.ready
	npm run --prefix $(EXTENSION) --silent package

test-extension: extension .venv/.ready
	npm run --prefix $(EXTENSION) --silent lint
	npm run --prefix $(EXTENSION) --silent test

$(EXTENSION)/node_modules/.ready: $(EXTENSION)/package-lock.json
	npm ci --prefix $(EXTENSION) --silent --no-audit
	touch $@

.venv/.ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[test,lint]'
	touch $@
