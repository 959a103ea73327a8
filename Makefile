# Every target sets up what it needs in $(VENV). Choose an interpreter with `make PYTHON=python3.12`.
PYTHON ?= python3
VENV ?= .venv
# Of the drill: long or million.
SIZE ?= long

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable
PINS := pyproject.toml constraints.txt

.PHONY: demo test check drill bench

demo: $(VENV)/.has-runtime
	$(BIN)/tidings demo

test: $(VENV)/.has-dev
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist worksteal $(ARGS)

check: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

drill: $(VENV)/.has-dev
	TIDINGS_DRILL=$(SIZE) $(BIN)/python -m pytest --capture no tests/drill $(ARGS)

bench: $(VENV)/.has-bench
	$(BIN)/python -m bench $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "Tidings needs Python 3.11 or newer, and '$(PYTHON)' is older or missing."; \
		echo "Name another, as in: make $(MAKECMDGOALS) PYTHON=python3.12"; exit 1; } >&2
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-runtime: $(PINS) | $(BIN)/pip
	$(INSTALL) .
	@touch $@

$(VENV)/.has-dev: $(PINS) | $(BIN)/pip
	$(INSTALL) '.[dev]'
	@touch $@ $(VENV)/.has-runtime

$(VENV)/.has-bench: $(PINS) | $(BIN)/pip
	$(INSTALL) '.[dev,bench]'
	@touch $@ $(VENV)/.has-dev $(VENV)/.has-runtime
