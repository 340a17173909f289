# Each target sets up what it needs in .venv, from nothing but Python and a C compiler.
PYTHON ?= python3
VENV ?= .venv
DIST ?= dist
BIN := $(VENV)/bin
KERNEL_SOURCES := $(shell find _kernels -name '*.p[xy]?' ! -name '*.pyc' -o -name '*.py' -o -name '*.h')
BUILD_INPUTS := pyproject.toml setup.py $(KERNEL_SOURCES)
# Names of programs in benchmarks/. None means all.
BENCHMARKS ?=

.PHONY: demo test lint docs wheel benchmark clean

demo: $(VENV)/runnable
	@echo "Training a network with a table of 100,000 rows on 600,000 generated clicks, in two passes."
	@echo "Each Test line scores 50,000 other clicks. An auc of 0.5 is chance."
	$(BIN)/paddle-lite train --config=sparse_mlp --config_args=optimizer=adamax --num_passes=2 \
		--save_dir=output/demo --save_only_one --dot_period=0 --log_period=0
	@echo
	@echo "The model is in output/demo. To look inside it:"
	@echo "    $(BIN)/paddle-lite inspect --model=output/demo"
	@echo "Then follow docs/tutorial.md, which goes from a CSV file to predictions."

test: $(VENV)/installed
	$(BIN)/pytest -n auto

lint: $(VENV)/tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache

# The reference is generated from the installed package.
docs: $(VENV)/runnable $(VENV)/tools
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict
	@echo "The manual is in build/site/index.html. To search it, run: $(BIN)/mkdocs serve"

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
	@echo "Making a Python environment in $(VENV)."
	$(PYTHON) -m venv $(VENV)

# The quick build has only this processor's kernels. The tests need the full one, which serves for both.
$(VENV)/runnable: $(BUILD_INPUTS) | $(BIN)/pip
	@echo "Installing the libraries and compiling this processor's kernels. This can take a few minutes, once."
	@rm -f $(VENV)/installed
	PADDLE_LITE_BUILD=native $(BIN)/pip install --quiet --editable '.[plot]'
	@touch $@

$(VENV)/installed: $(BUILD_INPUTS) | $(BIN)/pip
	@echo "Installing the libraries and compiling the kernels for every instruction set. This takes a few minutes."
	$(BIN)/pip install --quiet --editable '.[plot,test]'
	@touch $@ $(VENV)/runnable

$(VENV)/tools: .ci/tools.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -r .ci/tools.txt
	touch $@
