name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: make test PYTHON=python

  # The lowest version of every package that pyproject.toml asks users to install. The doctests show NumPy 2's output.
  lowest:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: sed -n '/^dependencies = /,/^dev = /p' pyproject.toml | grep -oE '[a-z0-9-]+>=[0-9.]+' | sed 's/>=/==/' > lowest.txt
      - run: python -m pip install --constraint lowest.txt --editable ".[dev]"
      - run: python -m pytest --quiet -rs --numprocesses 2 --dist loadgroup tests

  # These two have not been run yet, so a failure is shown but does not fail the workflow.
  other-systems:
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    continue-on-error: true
    strategy:
      fail-fast: false
      matrix:
        system: [windows-latest, macos-latest]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install --constraint constraints.txt --editable ".[dev]"
      - run: python -m pytest --quiet -rs --numprocesses 2 --dist loadgroup
