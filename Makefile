PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt

.PHONY: demo compare test test-long docs benchmark

demo: $(VENV)/.jaxdet
	$(BIN)/jaxdet train quickstart --out runs/demo

compare: $(VENV)/.jaxdet
	$(BIN)/jaxdet sweep experiments/families.py --out sweeps/families

test: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-long: $(VENV)/.test
	$(BIN)/pytest -m long

docs: $(VENV)/.docs
	$(BIN)/zensical build --strict

benchmark: $(VENV)/.peers
	$(BIN)/python scripts/benchmark.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.jaxdet: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/.test $(VENV)/.docs $(VENV)/.peers: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[$*]"
	touch $@ $(VENV)/.jaxdet
