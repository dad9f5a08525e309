PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
TEST_TOOLS := boto3 hypothesis playwright psutil pytest pytest-aiohttp pytest-xdist trustme

.PHONY: demo test test-all test-lowest lint docs bench

demo: .venv/.product
	@$(BIN)/turnguard demo --data-dir .demo

test: .venv/.dev
	$(BIN)/pytest -n 2 -m "not slow" $(ARGS)

test-all: .venv/.dev
	$(BIN)/pytest -n 2 $(ARGS)

# The quick tests, with each dependency at the lowest version that pyproject.toml allows.
test-lowest: .venv/.dev
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip compile --quiet --python .venv/lowest --resolution lowest-direct pyproject.toml \
		--extra aws --extra otel --extra postgres > .venv/lowest/pins.txt
	$(BIN)/uv pip install --quiet --python .venv/lowest -r .venv/lowest/pins.txt -e . $(TEST_TOOLS)
	.venv/lowest/bin/python -m pytest -n 2 -m "not slow" $(ARGS)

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
