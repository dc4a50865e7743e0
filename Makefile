PYTHON ?= python3
BIN := .venv/bin
DEMO_DIR ?= certify-demo

.PHONY: demo ui test lint bench docs

demo: .venv/.installed
	$(BIN)/certify demo --dir $(DEMO_DIR)

ui: .venv/.installed
	$(BIN)/certify demo --dir $(DEMO_DIR) --ui

test: .venv/.installed
	$(BIN)/pytest -q -n auto --dist loadfile

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
