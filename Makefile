# `make demo` and `make test` set up .venv on first use.
PYTHON ?= python3
BIN := .venv/bin

# The newest CUDA that the NVIDIA driver and all its cards run, as 12 or 13. Empty without a driver.
# CUDA 13 dropped the cards before Turing, whose compute capability is under 7.5.
DRIVER_CUDA := $(shell nvidia-smi 2>/dev/null | sed -nE 's/.*CUDA (UMD )?Version: *(1[2-9]).*/\2/p' | sed 's/1[4-9]/13/')
OLD_CARDS := $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | grep -E '^([1-6]\.|7\.[0-4])')
CUDA ?= $(if $(DRIVER_CUDA),$(if $(OLD_CARDS),12,$(DRIVER_CUDA)))
GPU_EXTRA := $(if $(CUDA),cuda$(CUDA))
DEV_EXTRAS := dev,segment,$(or $(GPU_EXTRA),nvrtc)
# With no GPU, the tests take one release of PyTorch, and pip then prefers its CPU build wherever it
# can see one: 0.2 GB in place of 3 GB (see docs/install.md). Compiling every library's modules in
# advance would take twice as long as installing them, so the tests keep what they compile.
TORCH ?= $(if $(GPU_EXTRA),,torch==2.13.0)

.PHONY: demo install test bench clean

demo: install
	$(BIN)/zernike-gpu demo demo

install: .venv/installed-$(GPU_EXTRA)

test: .venv/dev-$(GPU_EXTRA)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

bench: .venv/dev-$(GPU_EXTRA)
	$(BIN)/python -m pip install --quiet ZMPY3D $(if $(GPU_EXTRA),ZMPY3D_CP)
	$(BIN)/python -m bench

clean:
	rm -rf .venv build dist *.egg-info .mypy_cache .pytest_cache .ruff_cache

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: try make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/installed-$(GPU_EXTRA): pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.$(if $(GPU_EXTRA),[$(GPU_EXTRA)])'
	@touch $@

.venv/dev-$(GPU_EXTRA): pyproject.toml | $(BIN)/python
	$(if $(TORCH),$(BIN)/python -m pip install --quiet --no-compile $(TORCH))
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[$(DEV_EXTRAS)]' $(TORCH)
	@touch $@
