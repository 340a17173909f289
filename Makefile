# Each target sets up what it needs in .venv, from nothing but Python and a C compiler.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BUILD_INPUTS := pyproject.toml setup.py $(wildcard _kernels/*.p[xy]? _kernels/*.py _kernels/*.h)
BENCHMARKS := table_step table_size whole_step click_models dense_step lstm_step file_to_model cluster_step

.PHONY: demo test lint benchmark clean

demo: $(VENV)/installed
	$(BIN)/paddle-lite train --config=sparse_mlp --save_dir=output/demo --save_only_one --dot_period=0 --log_period=1000

test: $(VENV)/installed
	$(BIN)/pytest -n auto

lint: $(VENV)/tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check

benchmark: $(VENV)/installed
	$(BIN)/pip install --quiet -r benchmarks/requirements.txt
	for name in $(BENCHMARKS); do $(BIN)/python benchmarks/$$name.py || exit; done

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
