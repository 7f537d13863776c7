PYTHON ?= python3
PORT ?= 8000
BENCH ?= cycle
BIN := .venv/bin
UV ?= $(BIN)/uv
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
# INSTALLER=uv is much faster than pip, but does not read pip's settings, such as a private index.
INSTALLER ?= pip
# The agent frameworks have an environment of their own: openai-agents would overwrite `agents`.
FRAMEWORKS := client/.venv

install_into = $(if $(filter uv,$(INSTALLER)),\
	$(UV) pip install --quiet --python $(1),$(PIP) --python $(1) install $(PIP_ARGS))

# Toolhub and its tests start many processes, and each would compile every module again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo quick test lint docs lock bench chaos frameworks pip uv

help:
	@echo "make demo    Start Toolhub with a demo shop. PORT=8000; its state is in .demo/."
	@echo "make quick   Run the tests that need no server, browser or PostgreSQL."
	@echo "make test    Run the tests. ARGS=... goes to pytest; JOBS=0 runs them in one process."
	@echo "make lint    Check style, types, imports, migrations and the Dockerfile."
	@echo "make docs    Build the manual as a site, in site/."
	@echo "make lock    Bring each requirements.lock into line with its pyproject.toml."
	@echo "make bench   Time the cycle beside two peers. BENCH=NAME runs another module of benchmarks/."
	@echo "make chaos   Check the promises while processes are killed. ARGS=--help says more."
	@echo "make frameworks  Install the agent frameworks. Once they are there, lint checks their adapters."

# The demo ignores the settings of any real installation.
demo: .venv/runtime.stamp
	@TOOLHUB_HOME=.demo TOOLHUB_DATABASE_URL= TOOLHUB_REDIS_URL= TOOLHUB_SECRET_KEY= \
		TOOLHUB_TOOLS= exec $(BIN)/toolhub serve --demo --port $(PORT)

quick: .venv/dev.stamp
	$(BIN)/pytest -n $(or $(JOBS),2) --dist loadfile -m "not live" $(ARGS)

# Live tests often wait, so it takes four processes to keep two cores busy.
test: .venv/dev.stamp frameworks
	$(BIN)/pytest -n $(or $(JOBS),4) --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	cd client && ../$(BIN)/mypy toolhub_client $(if $(wildcard $(FRAMEWORKS)/stamp),\
		--python-executable ../$(FRAMEWORKS)/bin/python,--exclude 'adapters/[a-z]')
	$(BIN)/lint-imports
	$(BIN)/hadolint Dockerfile
	$(BIN)/django-admin makemigrations --check --dry-run --settings tests.settings --pythonpath .

docs: .venv/dev.stamp
	$(BIN)/zensical build --clean --strict

lock: uv
	$(UV) pip compile pyproject.toml --quiet --universal --all-extras --python-version 3.11 \
		--no-annotate --custom-compile-command "make lock" --output-file requirements.lock $(ARGS)
	$(UV) pip compile client/pyproject.toml --group client/pyproject.toml:test --quiet --universal \
		--all-extras --python-version 3.11 --no-annotate --custom-compile-command "make lock" \
		--output-file client/requirements.lock $(ARGS)

frameworks: $(FRAMEWORKS)/stamp

bench: .venv/bench.stamp
	$(BIN)/python -m benchmarks.$(BENCH) $(ARGS)

.venv/bench.stamp: .venv/dev.stamp
	@$(call install_into,.venv) --constraint requirements.lock --editable '.[bench]'
	@touch $@

chaos: .venv/dev.stamp
	$(BIN)/python -m benchmarks.chaos $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "Toolhub needs Python 3.11 or newer, but $(PYTHON) is: $$($(PYTHON) --version 2>&1)."; \
		echo "Name another, as in: make $(MAKECMDGOALS) PYTHON=python3.12"; exit 1; } >&2
	$(PYTHON) -m venv .venv

pip: | $(BIN)/pip

uv: pip
	@command -v $(UV) >/dev/null || $(PIP) install uv

.venv/runtime.stamp: pyproject.toml requirements.lock | $(INSTALLER)
	@echo "Installing Toolhub into .venv ..." >&2
	@$(call install_into,.venv) --constraint requirements.lock --editable .
	@touch $@

.venv/dev.stamp: pyproject.toml client/pyproject.toml requirements.lock | $(INSTALLER)
	@echo "Installing Toolhub and its development tools into .venv ..." >&2
	@$(call install_into,.venv) --constraint requirements.lock --editable '.[dev]' --editable client
	@touch $@ .venv/runtime.stamp

$(FRAMEWORKS)/stamp: client/pyproject.toml client/requirements.lock | $(INSTALLER)
	@echo "Installing the agent frameworks into $(FRAMEWORKS) ..." >&2
	@$(BIN)/python -m venv --clear --without-pip $(FRAMEWORKS)
	@$(call install_into,$(FRAMEWORKS)) --no-compile \
		--no-deps --requirement client/requirements.lock --editable client
	@touch $@
