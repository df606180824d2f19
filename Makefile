PYTHON ?= python3
BIN := .venv/bin
export NODBOT_STATE := $(CURDIR)/data/state

.PHONY: run test lint bench bench-cluster test-browser test-cluster test-install test-lowest test-mcp-clients test-model test-newest test-soak test-wecom-sdk soak soak-cluster

run: .venv/.installed
	@$(BIN)/nodbot demo

test: .venv/.installed-dev
	$(BIN)/pytest -q -n auto --dist worksteal

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	for platform in linux win32 darwin; do $(BIN)/mypy --strict --platform $$platform || exit 1; done

bench: .venv/.installed-dev .venv/.installed-bench
	$(BIN)/python -m tests.bench

# The two ends of what pyproject.toml allows: see docs/releases.md.
OLDEST ?= 3.11.0
NEWEST ?= 3.15
TESTS ?= -n auto --dist worksteal
# The overrides keep the development tools from raising a version. mypy does not work with them.
test-lowest: .venv/.installed-dev
	$(BIN)/uv venv -q --clear -p $(OLDEST) .venv/lowest
	$(BIN)/uv pip compile -q -p .venv/lowest --resolution lowest-direct --extra cluster pyproject.toml >.venv/lowest/pins
	$(BIN)/uv pip install -q -p .venv/lowest --override .venv/lowest/pins -e '.[dev]'
	.venv/lowest/bin/pytest -q --ignore tests/test_types.py $(TESTS)

test-newest: .venv/.installed-dev
	$(BIN)/uv venv -q --clear -p $(NEWEST) .venv/newest
	$(BIN)/uv pip install -q -p .venv/newest -e '.[dev]'
	.venv/newest/bin/pytest -q $(TESTS)

# make test-model MODEL_URL=http://127.0.0.1:11434/v1 MODEL_NAME=qwen2.5-coder
test-model: .venv/.installed-dev
	$(BIN)/pytest -q -o addopts=--import-mode=importlib tests/real_model

# These two need PostgreSQL and `temporal`: see docs/cluster.md. The tests mostly wait.
test-cluster: .venv/.installed-dev
	$(BIN)/pytest -q -n 3 --dist worksteal -o addopts=--import-mode=importlib tests/cluster

bench-cluster: .venv/.installed-dev
	$(BIN)/python -m tests.bench.workers

# These need Linux. make soak KILLS=1000 SEED=7
KILLS ?= 1000
soak: .venv/.installed-dev
	$(BIN)/python -m tests.soak --kills $(KILLS) $(if $(SEED),--seed $(SEED))

soak-cluster: .venv/.installed-dev
	$(BIN)/python -m tests.soak --cluster --kills $(KILLS) $(if $(SEED),--seed $(SEED))

test-soak: .venv/.installed-dev
	$(BIN)/pytest -q -rP --show-capture=stdout -o addopts=--import-mode=importlib tests/soak

test-install: .venv/.installed-dev
	MAKEFLAGS= .ci/fresh-install

# Needs chromium on PATH.
test-browser: .venv/.installed-dev
	$(BIN)/pytest -q -o addopts=--import-mode=importlib tests/browser

# Needs Node.js.
test-mcp-clients: .venv/.installed-dev
	cd tests/mcp_clients && npm install --silent --no-package-lock --no-audit --no-fund --ignore-scripts
	$(BIN)/pytest -q -rP --show-capture=stdout -o addopts=--import-mode=importlib tests/mcp_clients/test_clients.py

# Needs Node.js.
test-wecom-sdk: .venv/.installed-dev
	cd tests/wecom_sdk && npm install --silent --no-package-lock --no-audit --no-fund --ignore-scripts
	$(BIN)/pytest -q -o addopts=--import-mode=importlib tests/wecom_sdk/test_fake.py

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "nodbot needs Python 3.11 or newer. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --disable-pip-version-check -e .
	@touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --disable-pip-version-check -e '.[$*]'
	@touch $@ .venv/.installed
