name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # Style, types and the whole suite, with PyTorch, MPI and CuPy's compiler to compare against.
  everything:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: sudo apt-get update && sudo apt-get install --yes graphviz
      - run: .ci/run

  # What a user installs. A test that needs more skips, and `-rs` lists the reasons.
  systems:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.12", "3.13", "3.14", "3.14t", "3.15"]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install dot, since pygraphviz has no free-threaded wheel
        if: matrix.python == '3.14t' && runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install --yes graphviz
      - run: python -m pip install ".[test]"
      - run: pytest -n auto -rfEs
