PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
KERNELS := $(shell find kernels -name '*.pyx' -o -name '*.pxd')

.PHONY: build test lint clean

build: $(VENV)/.built

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.built

$(VENV)/.built: $(VENV)/.installed setup.py $(KERNELS)
	$(BIN)/python setup.py --quiet build_ext --inplace
	touch $@

test: build
	$(BIN)/pytest -q

# mypy needs the kernels under the name that they are installed as.
lint: build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH=$(abspath $(BIN)):$$PATH cython-lint $(KERNELS)
	rm -rf build/typed && mkdir -p build/typed
	cp -Rp src/shunter build/typed && cp -Rp kernels build/typed/shunter/_kernels
	$(BIN)/mypy build/typed/shunter

clean:
	rm -rf build dist $(VENV)
	find kernels -name '*.so' -delete
