# Each target sets up what it needs in .venv, from nothing but Python and a C compiler.
PYTHON ?= python3
BIN := .venv/bin
BUILD_INPUTS := pyproject.toml setup.py $(wildcard _kernels/*.p[xy]* _kernels/*.h)

.PHONY: demo test lint benchmark clean

demo: .venv/installed
	$(BIN)/paddle-lite train --config=sparse_mlp --save_dir=output/demo --save_only_one --dot_period=0

test: .venv/installed
	$(BIN)/pytest -n auto

lint: .venv/tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check

benchmark: .venv/installed
	$(BIN)/pip install --quiet -r benchmarks/requirements.txt
	$(BIN)/python benchmarks/table_step.py
	$(BIN)/python benchmarks/whole_step.py

clean:
	rm -rf .venv build dist *.egg-info
	find _kernels -name '*.so' -delete

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: $(BUILD_INPUTS) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@

.venv/tools: .ci/tools.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -r .ci/tools.txt
	touch $@
