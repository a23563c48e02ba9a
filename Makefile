PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: run test test-all

run: .venv/.pipeline
	.venv/bin/dvc repro

test: .venv/.test
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/pytest -m 'not long'

test-all: test
	.venv/bin/pytest -m long

# One stamp for each extra of pyproject.toml.
.venv/.%: pyproject.toml
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/pip install --editable '.[$*]'
	touch $@
