name: wordcount
goal: Inspect a small project, test it, build it, and check what was built
params:
  python: python3
  pause: 0  # seconds that the first build dawdles, so that there is time to kill its executor
defaults:
  effect: idempotent
  stop_on_error: true
  timeout: 2m
  env: {PYTHONPATH: app, PYTHONDONTWRITEBYTECODE: 1}

tasks:
  - id: inspect
    effect: none
    run: grep -c '^def ' app/wordcount.py > "$AGENTTRACE_RESULT"
    inputs: ["app/**/*.py"]
    verify: [{result: {type: integer, minimum: 2}}]

  - id: test
    needs: [inspect]
    run: &tests '"$AGENTTRACE_PARAM_PYTHON" -m unittest discover -s tests'
    inputs: ["app/**/*.py"]
    protect: ["tests/**"]
    verify: [*tests]

  - id: build
    needs: [test]
    run: |
      if [ "$AGENTTRACE_ATTEMPT" = 1 ]; then echo $$ > build.pid; sleep "$AGENTTRACE_PARAM_PAUSE"; fi
      mkdir -p dist
      "$AGENTTRACE_PARAM_PYTHON" -m zipapp app --main wordcount:main --output dist/wordcount.pyz
    inputs: ["app/**/*.py"]
    outputs: [dist/wordcount.pyz]

  - id: check-artifact
    needs: [build]
    env: {PYTHONPATH: ""}
    run: echo 'To be, or not to be' | "$AGENTTRACE_PARAM_PYTHON" dist/wordcount.pyz > dist/sample.txt
    verify: [{file: dist/sample.txt, contains: 2 to}]

procedures:
  - id: fold-case
    title: Count words whatever their case
    when: {output: "FAIL: test_ignores_case"}
    if: {file: app/wordcount.py, contains: '\w+", text))'}
    repair:
      - id: patch
        run: sed -i 's/", text))/", text.casefold()))/' app/wordcount.py
        verify: [{file: app/wordcount.py, contains: casefold}]
