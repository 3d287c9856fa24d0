# Setup: pip install -e ".[dev]" && pre-commit install
# `language: unsupported`, formerly `system`, runs each tool from the active environment.
minimum_pre_commit_version: "4.4.0"
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: unsupported
        types_or: [python, pyi]
        require_serial: true
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: unsupported
        types_or: [python, pyi, markdown]
        require_serial: true
      - id: mypy
        name: mypy
        entry: mypy
        language: unsupported
        files: ^(rocformula/.*\.pyi?|pyproject\.toml)$
        pass_filenames: false
      - id: lint-imports
        name: lint-imports
        entry: lint-imports
        language: unsupported
        files: ^(rocformula/.*\.py|pyproject\.toml)$
        pass_filenames: false
