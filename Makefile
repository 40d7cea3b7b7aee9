PYTHON ?= python3
DEVICE ?= cuda
GPU_TESTS = $(shell grep -rlE '^def test_.*\bdevice\b' tests --include='*.py')
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test docs bench gpu-check dist-check reproduce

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

bench: .venv/.dev
	$(BIN)/python benchmarks/losses.py
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/epochs.py
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/reading.py
	$(BIN)/python benchmarks/answering.py
	$(BIN)/python benchmarks/resolving.py --large $(if $(PLLKIT_DATA),--data $(PLLKIT_DATA))

# It installs nothing, since the right build of torch depends on the GPU. Run it where pllkit's extras are installed.
gpu-check:
	$(PYTHON) -c "import torch; torch.empty(1, device='$(DEVICE)')"
	$(PYTHON) -m pytest --quiet -m gpu $(GPU_TESTS)
	$(PYTHON) benchmarks/losses.py --device $(DEVICE) --seconds 0.3

# Like gpu-check, it runs where pllkit's examples extra is installed. FLAGS go to examples/reproduce.py.
reproduce:
	$(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON)) examples/reproduce.py $(FLAGS)

dist-check: .venv/.dev
	$(BIN)/python tests/dist_check.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.examples .venv/.dev: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[$*]"
	touch $@
