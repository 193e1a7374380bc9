# The hooks use the tools of the active environment, so that they agree with .ci/run. CONTRIBUTING.md sets it up.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: system
        types_or: [python, pyi, jupyter]
      - id: format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types_or: [python, pyi, jupyter, markdown]
      - id: types
        name: types
        entry: .ci/typecheck
        language: system
        types_or: [python, pyi, toml]
        pass_filenames: false
      - id: layout
        name: imports and file names
        entry: pytest --quiet tests/test_layout.py
        language: system
        types_or: [python, toml]
        pass_filenames: false
