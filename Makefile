PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/core
	mkdir -p build
	$(BIN)/riata example diabetes > build/diabetes.csv
	$(BIN)/riata fit build/diabetes.csv --target y --save build/model.json
	$(BIN)/riata predict build/model.json build/diabetes.csv --out build/scored.csv
	head -n 4 build/scored.csv

test: lint
	$(BIN)/pytest -q -n 2

lint: .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/test: .venv/core
	$(BIN)/pip install -q -e ".[test]"
	touch $@
