BIN := .venv/bin
SOURCE := agenttrace coordinator deploy graph workers

.PHONY: demo test lint bench setup

demo: setup
	$(BIN)/agenttrace demo

test: setup
	$(BIN)/pytest -n 2

bench: setup
	$(BIN)/python benchmarks/compare.py

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Without compiled files every process of the fleet starts several times slower.
setup: .venv/installed
	@$(BIN)/python -m compileall -q $(SOURCE)

.venv/installed: pyproject.toml constraints.txt
	scripts/setup
	touch $@
