# Each target sets up what it needs in .venv, from nothing but Python and a C compiler.
PYTHON ?= python3
VENV ?= .venv
DIST ?= dist
BIN := $(VENV)/bin
BUILD_INPUTS := pyproject.toml setup.py $(wildcard _kernels/*.p[xy]? _kernels/*.py _kernels/*.h)
# Names of programs in benchmarks/. None means all.
BENCHMARKS ?=

.PHONY: demo test lint wheel benchmark clean

demo: $(VENV)/installed
	$(BIN)/paddle-lite train --config=sparse_mlp --save_dir=output/demo --save_only_one --dot_period=0 --log_period=1000

test: $(VENV)/installed
	$(BIN)/pytest -n auto

lint: $(VENV)/tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check

# Builds the wheel from the source archive, then copies OpenMP's library into it.
wheel: $(VENV)/tools
	rm -rf build/unrepaired
	$(BIN)/python -m build --outdir build/unrepaired
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/auditwheel repair --wheel-dir $(DIST) build/unrepaired/*.whl
	cp build/unrepaired/*.tar.gz $(DIST)

benchmark: $(VENV)/installed
	$(BIN)/pip install --quiet -r benchmarks/requirements.txt
	$(BIN)/python benchmarks/report.py $(BENCHMARKS)

clean:
	rm -rf $(VENV) build dist *.egg-info
	find _kernels -name '*.so' -delete

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: $(BUILD_INPUTS) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@

$(VENV)/tools: .ci/tools.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -r .ci/tools.txt
	touch $@
