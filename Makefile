PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

.PHONY: run test lint sanitize check-package setup

run: $(VENV)/.run
	"$(BIN)/pprgat" train demo

test: setup
	"$(BIN)/python" -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: setup
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"

sanitize: setup
	"$(BIN)/python" tools/sanitize.py $(ARGS)

check-package: setup
	"$(BIN)/python" tools/check_package.py $(ARGS)

setup: $(VENV)/.dev

# An editable install rebuilds on import. Full paths let it do so outside an activated environment.
$(VENV)/.run: pyproject.toml requirements/run.txt
	$(PYTHON) -m venv $(VENV)
	"$(BIN)/python" -m pip install --quiet -r requirements/run.txt
	PATH="$(BIN):$$PATH" CYTHON="$(BIN)/cython" NINJA="$(BIN)/ninja" \
		"$(BIN)/python" -m pip install --quiet --no-build-isolation --editable ".[torch]"
	touch $@

$(VENV)/.dev: $(VENV)/.run requirements/dev.txt
	"$(BIN)/python" -m pip install --quiet -r requirements/dev.txt
	touch $@
