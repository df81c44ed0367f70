PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/installed
# Bytecode is compiled on first import. Without the cache, each worker would take seconds longer to start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test lint test-slow test-gpu cluster

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt hatch_build.py
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	@# Compiles the bytecode and the numba kernels once, before parallel workers need them.
	$(BIN)/ocnet label C=C > /dev/null
	$(BIN)/ocnet predict C=C > /dev/null
	touch $@

demo: $(INSTALLED)
	$(BIN)/ocnet run demo

lint: $(INSTALLED)
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder --timeout 600

test-slow: $(INSTALLED)
	$(BIN)/pytest -m slow

# Installs nothing: GPU_PYTHON needs torch, NumPy and safetensors, and OpenMM for the film check.
GPU_PYTHON ?= $(if $(wildcard $(INSTALLED)),$(BIN)/python,python3)
test-gpu:
	OCNET_TEST_DEVICE=cuda PYTHONPATH=. $(GPU_PYTHON) -m unittest discover --verbose --start-directory tests/gpu

cluster: $(INSTALLED)
	$(BIN)/python infra/local_cluster.py demo
