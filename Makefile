PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: demo test test-all lint docs bench

demo: .venv/.product
	@$(BIN)/turnguard demo --data-dir .demo

test: .venv/.dev
	$(BIN)/pytest -n 2 -m "not slow" $(ARGS)

test-all: .venv/.dev
	$(BIN)/pytest -n 2 $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	MYPYPATH=examples $(BIN)/mypy examples/*.py
	$(BIN)/lint-imports

docs: .venv/.product
	$(BIN)/turnguard rules --markdown > docs/rules.md

bench: .venv/.dev
	$(BIN)/python -m bench.fleet
	$(BIN)/python -m bench.proxies
	$(BIN)/python -m bench.redaction

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing turnguard into .venv"
	@$(INSTALL) -e .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing turnguard and its test tools into .venv"
	@$(INSTALL) -e '.[dev]'
	@touch $@ .venv/.product
