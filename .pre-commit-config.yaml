# The quick part of `make lint`, with the versions that it installs. Run that once first.
repos:
  - repo: local
    hooks:
      - {id: ruff-check, name: ruff check, entry: .venv/bin/ruff check --fix, language: system, types: [python]}
      - {id: ruff-format, name: ruff format, entry: .venv/bin/ruff format, language: system, types: [python]}
      - {id: snakefmt, name: snakefmt, entry: .venv/bin/snakefmt, language: system, files: '^Snakefile$|\.smk$'}
      - {id: clang-format, name: clang-format, entry: .venv/bin/clang-format -i, language: system, files: '\.(h|hpp|hip|cpp)$'}
      - id: imports
        name: direction of imports
        entry: .venv/bin/lint-imports --no-logo
        language: system
        files: ^workflow/.*\.py$
        pass_filenames: false
      - id: config-reference
        name: config reference
        entry: make docs
        language: system
        files: ^schemas/|^docs/config.reference
        pass_filenames: false
