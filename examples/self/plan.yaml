name: self
goal: Lint, type-check, test and build AgentTrace, and check its wheel
workspace: ../..
params:
  tests: tests  # what to give pytest

x-source: &source
  - "{agenttrace,coordinator,deploy,graph,workers}/**"
  - examples/wordcount
  - pyproject.toml

defaults: {effect: idempotent, timeout: 30m}

tasks:
  - id: lint
    effect: none
    run: .venv/bin/ruff check . && .venv/bin/ruff format --check .
    inputs: ["{agenttrace,benchmarks,coordinator,deploy,examples,graph,tests,workers}/**/*.py"]

  - id: types
    run: .venv/bin/mypy && .venv/bin/lint-imports
    inputs: *source

  - id: test
    needs: [lint, types]
    run: .venv/bin/pytest -n 2 -q --junitxml=build/report.xml $AGENTTRACE_PARAM_TESTS
    inputs: ["{agenttrace,coordinator,deploy,docs,graph,tests,workers}/**"]
    verify: {file: build/report.xml, contains: 'errors="0" failures="0"'}

  - id: build
    needs: [lint, types]
    # With a fixed date the same source gives the same bytes, so a refresh can stop here.
    env: {SOURCE_DATE_EPOCH: 1700000000}
    run: rm -rf dist build/lib && .venv/bin/python -m build --wheel --no-isolation
    inputs: *source
    outputs: ["dist/*.whl"]

  - id: wheel
    needs: build
    run: PATH="$PWD/.venv/bin:$PATH" scripts/check-wheel dist/*.whl
    inputs: [scripts/check-wheel]
