PYTHON ?= python3
BIN := .venv/bin
DEMO_DIR ?= certify-demo

.PHONY: demo ui test parity lint bench docs

demo: .venv/.installed
	$(BIN)/certify demo --dir $(DEMO_DIR)

ui: .venv/.installed
	$(BIN)/certify demo --dir $(DEMO_DIR) --ui

test: .venv/.installed
	$(BIN)/pytest -q -n auto --dist loadfile --no-loadscope-reorder

parity: .venv/.installed
	PARITY_SEEDS="0 1 2 3" $(BIN)/pytest -q -n auto certification_pipeline_tests/parity

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed
	$(BIN)/python benchmarks/catalog_accuracy.py
	$(BIN)/python benchmarks/catalog_accuracy.py --speed
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/growth.py
	$(BIN)/python benchmarks/merge_to_verdict.py
	$(BIN)/python benchmarks/postgresql.py

docs: .venv/.installed
	$(BIN)/python docs/generate.py

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
