# Every target sets up what it needs, in .venv or under build/.
PYTHON ?= python3
# GPU hosts run the source under 3.12. Halide and Taichi have wheels up to 3.13.
# PYENV_VERSION selects these where they are pyenv shims, and has no effect elsewhere.
HOST_PYTHON ?= PYENV_VERSION=3.12 python3.12
PEER_PYTHON ?= PYENV_VERSION=3.13 python3.13
export PATH := $(CURDIR)/.venv/bin:$(PATH)

REQUIRED_VERSION := $(shell cat .python-version)
VERSION_CHECK := -c 'import sys; sys.exit(sys.version_info < tuple(map(int, "$(REQUIRED_VERSION)".split("."))))'

.PHONY: demo demo-host-python test test-editors lint bench bench-cpu check-venv
# PyCUDA needs the CUDA toolkit to build. If that fails, the demo says why it skips CUDA.
demo: .venv/has-base
	@if python -c "import ctypes; ctypes.CDLL('libcuda.so.1')" 2>/dev/null; then \
	$(MAKE) -s .venv/has-nvrtc && { python -c "import pycuda" 2>/dev/null || $(MAKE) -s .venv/has-cuda; } || true; fi
	python samples/demo.py

demo-host-python:
	@if $(HOST_PYTHON) -c "" 2>/dev/null; then $(MAKE) -s build/host-venv/installed && \
	build/host-venv/bin/python --version && \
	PYTHONPATH="$(CURDIR)" RSFRONT_DEVICE=cpu RSFRONT_CACHE_DIR=build/host-venv/cache \
	build/host-venv/bin/python samples/demo.py build/host-demo; \
	else echo "Skipping the demo under Python 3.12: HOST_PYTHON ($(HOST_PYTHON)) does not run."; fi

# CUDA tests use the machine's GPU if PyCUDA can reach one, and the CUDA emulator otherwise.
test: .venv/has-test
	@if python -c "from rsfront.runtime.device.driver import get_unavailable_reason as why; exit(bool(why()))"; \
	then pytest -n auto $(ARGS); else tests/cuda_emulator/run pytest -n auto $(ARGS); fi

test-editors: .venv/has-test
	$(MAKE) -C editors test

lint: .venv/has-test
	ruff check .
	ruff format --check .
	lint-imports --no-logo
	mypy

bench: bench-cpu
	python -m benchmarks.chart build/cpu.json build/performance.svg
	python -m benchmarks.costs
	python -m benchmarks.width
	python -m benchmarks.intrinsics
	python -m benchmarks.fusion

# PoCL comes from the system (Debian: pocl-opencl-icd). A peer that is absent is shown as absent.
bench-cpu: .venv/has-bench
	@mkdir -p build
	@if $(PEER_PYTHON) -c "" 2>/dev/null; then $(MAKE) -s build/peer-venv/installed; \
	else echo "Halide and Taichi need Python 3.13: PEER_PYTHON ($(PEER_PYTHON)) does not run."; fi
	python -m benchmarks.cpu --save build/cpu.json $(ARGS)

.venv/pyvenv.cfg:
	@$(PYTHON) $(VERSION_CHECK) || \
	{ echo "rsfront needs Python $(REQUIRED_VERSION) or later: run make PYTHON=python$(REQUIRED_VERSION)" >&2; exit 1; }
	$(PYTHON) -m venv .venv

check-venv: .venv/pyvenv.cfg
	@.venv/bin/python $(VERSION_CHECK) || \
	{ echo ".venv has no working Python $(REQUIRED_VERSION) or later: delete it, and run make again" >&2; exit 1; }

.venv/has-%: setup.cfg | check-venv
	.venv/bin/python -m pip install --quiet --editable '.$(if $(filter base,$*),,[$*])' --config-settings editable_mode=compat
	touch $@

build/host-venv/installed: setup.cfg
	$(HOST_PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python tools/list_requirements.py > $(@D)/requirements.txt
	$(@D)/bin/python -m pip install --quiet --requirement $(@D)/requirements.txt
	touch $@

build/peer-venv/installed: benchmarks/peers/requirements.txt
	$(PEER_PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --requirement $<
	touch $@
