PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
INSTALLED := $(VENV)/.installed

.PHONY: install demo test lint format wheel-check

install: $(INSTALLED)

$(INSTALLED): setup.cfg pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -e ".[dev]"
	touch $@

demo: $(INSTALLED)
	$(BIN)/python -m src.train experiment=rvsl

test: $(INSTALLED)
	$(BIN)/python -m pytest

# mypy finds a package by its folder's name, so it reads src/ through a link called rvsl.
lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p .mypy_cache/source && ln -sfn ../../src .mypy_cache/source/rvsl
	MYPYPATH=.mypy_cache/source $(BIN)/mypy -p rvsl

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

wheel-check: $(INSTALLED)
	bash .ci/wheel-check $(BIN)/python
