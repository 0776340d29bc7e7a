# Paths are relative, so the checkout may lie in a folder with spaces in its name.
PYTHON ?= python3
RUN := .venv/bin/python -m
IN_PARALLEL := --numprocesses=2 --dist=loadfile

.PHONY: demo test test-lowest compatibility

demo: .venv/installed
	rm -rf runs/demo
	$(RUN) detector train head=yolo out=runs/demo
	$(RUN) detector export model=runs/demo/best.ckpt format=onnx
	$(RUN) detector export model=runs/demo/best.ckpt format=tflite
	$(RUN) detector predict model=runs/demo/best-int8.tflite source=builtin out=runs/demo/predictions

test: .venv/installed
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	.venv/bin/lint-imports
	$(RUN) pytest $(IN_PARALLEL)

# Our files in other programs, each installed under runs/compatibility. See docs/devices/README.md.
compatibility: .venv/installed
	$(RUN) pytest compatibility

# The tests, on the lowest version of each dependency that pyproject.toml allows.
LOWEST ?= .venv-lowest
test-lowest: .venv/installed
	$(RUN) pip install --quiet uv
	$(PYTHON) -m venv --without-pip $(LOWEST)
	$(RUN) uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --upgrade --editable '.[dev]'
	$(LOWEST)/bin/python -m pytest $(IN_PARALLEL)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(RUN) pip install --quiet --editable '.[dev]'
	touch $@
