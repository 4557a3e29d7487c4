PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench

demo: .venv/.installed
	$(BIN)/python examples/convex_hull.py

test: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/pytest -q

bench: .venv/.installed
	$(BIN)/pip install -q -c constraints.txt -e ".[benchmarks]"
	$(BIN)/python -m benchmarks $(ARGS)

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e ".[dev]"
	touch $@
