PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
# Two test files at a time, with one thread each.
PYTEST := OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses 2 --dist loadfile

.PHONY: run test test-real test-all tools photo-managers

run: .venv/.pipeline
	.venv/bin/dvc repro

test: .venv/.test
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	$(PYTEST) -m 'not long'

test-real: .venv/.test
	$(PYTEST) -m long tests/test_quick_start.py tests/test_reported_cases.py tests/test_images.py \
		tests/test_docs.py::test_the_shipped_similarities_give_the_figures_of_the_docs \
		tests/test_docs.py::test_each_task_of_the_papers_run_has_its_figures_in_the_docs

test-all: test
	$(PYTEST) -m long

# The programs that the tests of the review page and the sidecars need. As root, on Debian.
tools:
	command -v chromium && command -v exiftool || (apt-get update && apt-get install --yes chromium libimage-exiftool-perl)

# The photo managers that a long test runs, and the second browser.
photo-managers:
	apt-get update && apt-get install --yes --no-install-recommends darktable digikam libqt5sql5-sqlite xvfb xauth dbus-x11 firefox-esr

# One stamp for each extra of pyproject.toml.
.venv/.%: pyproject.toml
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/pip install --editable '.[$*]'
	touch $@
