PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test docs bench dist-check

demo: .venv/.examples
	$(BIN)/python examples/demo.py

test: .venv/.dev docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/pytest --quiet -rs --numprocesses 2 --dist loadgroup

docs: .venv/.dev
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning docs docs/_build/html

bench: .venv/.examples
	$(BIN)/python benchmarks/losses.py
	$(BIN)/python benchmarks/scale.py

dist-check: .venv/.dev
	$(BIN)/python tests/dist_check.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.examples .venv/.dev: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[$*]"
	touch $@
