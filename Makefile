PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test pytest lint bench gpu

demo: .venv/.installed
	$(BIN)/python examples/convex_hull.py

# The linters run beside the tests.
test: .venv/.installed
	$(MAKE) --no-print-directory -j2 pytest lint

pytest: .venv/.installed
	$(BIN)/pytest -q -n auto --dist worksteal

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/.installed
	$(BIN)/pip install -q -c constraints.txt -e ".[benchmarks]"
	$(BIN)/python -m benchmarks $(ARGS)

# Uses the torch that $(PYTHON) already has, and no network. Only build/ is written.
DEVICE ?= cuda
gpu:
	rm -rf build
	$(PYTHON) -m pip install -q --no-deps --no-build-isolation --no-index --target build/site .
	cd build/site && $(PYTHON) -m pytest -q -rs --noconftest -p no:cacheprovider $(CURDIR)/tests/test_cuda.py
	cd build/site && PYTHONPATH=$(CURDIR) $(PYTHON) -m benchmarks devices --device $(DEVICE) $(ARGS)

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e ".[dev]"
	touch $@
