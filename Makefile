PYTHON ?= python3
VENV ?= .venv

.PHONY: reproduce test lint

reproduce: $(VENV)/.installed
	$(VENV)/bin/theorywb reproduce --out figures

test: $(VENV)/.installed-test
	$(VENV)/bin/python -m pytest -n 2

lint: $(VENV)/.installed-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports
	$(VENV)/bin/deptry theorywb

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(VENV)/bin/python -m pip install --quiet --editable ".[$*]"
	touch $@
