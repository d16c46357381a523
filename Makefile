PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

export ORT_DISABLE_TELEMETRY ?= 1

.PHONY: demo test sweeps test-oldest lint accuracy bench docs clean

demo: $(VENV)/.product
	$(BIN)/gkernel expand fixtures/layernorm/float16.json
	$(BIN)/gkernel show fixtures/layernorm/float16.json
	$(BIN)/gkernel verify fixtures/layernorm/float16.json

test: $(VENV)/.test $(VENV)/.onnx
	$(PYTEST) -m 'not sweep'

sweeps: $(VENV)/.test $(VENV)/.onnx
	$(PYTEST) -m sweep

# For Python 3.9, only what differs there: annotations that are read at run time, the standard library, and
# older releases of Click, orjson, jsonschema-rs and NumPy.
test-oldest: $(VENV)/.test
	$(BIN)/gkernel check fixtures
	$(PYTEST) -m 'not sweep' tests/cli tests/onnx/test_without_extra.py \
		$(patsubst %,tests/test_%.py,authoring cache conformance extending library mindspore mutations packaging) \
		$(patsubst %,--ignore tests/cli/test_%.py,builds pre_commit upgrade)

lint: $(VENV)/.lint $(VENV)/.onnx
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy cli expanders
	$(BIN)/lint-imports --no-cache

accuracy: $(VENV)/.test
	$(BIN)/python -m benchmarks.accuracy

# Measures an installed wheel, as users run it: an editable install adds an import hook to every start.
bench:
	$(PYTHON) -m venv $(VENV)-bench
	$(VENV)-bench/bin/pip install -q .
	rm -rf build
	$(VENV)-bench/bin/python benchmarks/scaling.py
	$(VENV)-bench/bin/python benchmarks/speed.py

docs: $(VENV)/.onnx
	$(BIN)/python docs/op_table.py > docs/ops.md
	$(BIN)/python docs/primitive_table.py > docs/primitives.md
	$(BIN)/python docs/onnx_op_table.py > docs/onnx-ops.md
	$(BIN)/gkernel show fixtures/layernorm/float32.json -o docs/layernorm.png

clean:
	rm -rf $(VENV) $(VENV)-* build dist *.egg-info

$(VENV)/.product: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: $(VENV)/.product
	$(BIN)/python -m pip install -q -e '.[$*]'
	touch $@

# onnxruntime needs Python 3.11. On an older one, the tests of models are skipped.
$(VENV)/.onnx: $(VENV)/.product
	$(BIN)/python -c 'import sys; sys.exit(sys.version_info >= (3, 11))' || $(BIN)/python -m pip install -q -e '.[onnx,onnxruntime]'
	touch $@
