PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SERVERS ?= build/servers
KERNELS := $(shell find kernels -name '*.pyx' -o -name '*.pxd')

# Arguments for pytest, such as BENCH='-k throughput --benchmark-autosave'.
BENCH ?=
TEST ?=

# How long the fault simulator runs, plain and under the sanitizers, such as SOAK='--calls 1e8 --seed 5000'.
SOAK ?= --seconds 60
SOAK_SANITIZED ?= --seconds 60

.PHONY: demo test-wheel docs test test-cluster lint bench soak soak-sanitized sanitize sanitized-build build tools clean

demo: build
	$(BIN)/shunter demo --report demo-report.html

test: tools
	$(BIN)/pytest -q --numprocesses=2 --dist=loadfile $(TEST)

# Builds the sdist and a wheel from that in dist/, and runs the demo and the tutorials from it, outside the checkout.
test-wheel:
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && rm -rf dist && \
	$(PYTHON) -m venv $$scratch/venv && $$scratch/venv/bin/pip install --quiet build pytest && \
	$$scratch/venv/bin/python -m build . && $$scratch/venv/bin/pip install --quiet "$$(echo dist/*.whl)[report]" && \
	tar -cf - docs/tutorials tests/test_tutorials.py | tar -xf - -C $$scratch && cd $$scratch && \
	venv/bin/shunter demo && venv/bin/pytest -q tests/test_tutorials.py

# Against a real etcd and kube-apiserver on loopback. `make test` skips these tests unless both are on the PATH.
test-cluster: tools $(SERVERS)/bin/kube-apiserver
	PATH="$(abspath $(SERVERS))/bin:$$PATH" $(BIN)/pytest -q -m '' tests/live

$(SERVERS)/bin/kube-apiserver:
	micromamba create --yes --quiet --prefix $(abspath $(SERVERS)) --override-channels --channel conda-forge \
	etcd kubernetes-server kubernetes-client

# cython-lint runs pycodestyle from the PATH, and mypy needs the kernels under the name that they are installed as.
lint: tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint kernels
	rm -rf build/typed && mkdir -p build/typed
	cp -Rp src/shunter build/typed && cp -Rp kernels build/typed/shunter/_kernels
	$(BIN)/python tests/doc_examples.py build/typed/examples
	$(BIN)/mypy build/typed/shunter build/typed/examples

# Rewrites the two references, and builds the site in build/site. A broken link fails it.
docs: tools
	$(BIN)/pip install --quiet --group docs
	$(BIN)/python tests/doc_references.py
	rm -rf build/manual && mkdir -p build/manual
	tar -cf - --exclude '*.so' --exclude __pycache__ *.md LICENSE NOTICE bench deploy docs examples kernels src/shunter \
	| tar -xf - -C build/manual
	$(BIN)/zensical build --clean --strict

bench: tools
	$(BIN)/pytest -qs bench --benchmark-columns=min,median,rounds $(BENCH)

soak: soak-sanitized
	PYTHONPATH=tests $(BIN)/python -m fault_simulator $(SOAK)
	$(BIN)/pytest -q -m soak

# A second copy of the package, with bounds checks, ASan and UBSan. Needs GCC. Python's own allocator would hide
# overruns, and Python never frees all that it has.
SANITIZED = PYTHONPATH="$(abspath build/sanitize/lib):tests" PYTHONMALLOC=malloc NUMBA_BOUNDSCHECK=1 \
	ASAN_OPTIONS=detect_leaks=0 \
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)"

sanitized-build: tools
	SHUNTER_SANITIZE=1 $(BIN)/python setup.py --quiet build --build-base build/sanitize --build-lib build/sanitize/lib

sanitize: sanitized-build
	$(SANITIZED) $(BIN)/pytest -q --capture=sys \
	tests/core tests/policy tests/topology tests/scheduling_queue tests/test_state_machine.py tests/test_conformance.py

soak-sanitized: sanitized-build
	$(SANITIZED) $(BIN)/python -m fault_simulator $(SOAK_SANITIZED)

build: $(VENV)/.built
tools: build $(VENV)/.tools

# Installing compiles the kernels too, so only a later change to them needs a build of its own.
$(VENV)/.built: pyproject.toml setup.py $(KERNELS)
	$(if $(filter pyproject.toml,$?),$(install),$(BIN)/python setup.py --quiet build_ext --inplace)
	touch $@

define install
$(PYTHON) -m venv $(VENV)
$(BIN)/pip install --quiet 'pip>=25.1' 'setuptools>=77' 'Cython>=3.3'
@echo "Compiling the kernels; this takes about two minutes, once."
$(BIN)/pip install --quiet --no-build-isolation --editable '.[report]'
endef

$(VENV)/.tools: pyproject.toml | $(VENV)/.built
	$(BIN)/pip install --quiet --group dev
	touch $@

clean:
	rm -rf build dist $(VENV)
	find kernels -name '*.so' -delete
