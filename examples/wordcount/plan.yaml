name: wordcount
goal: Inspect a small project, test it, build it, and check what was built
defaults: {effect: idempotent, timeout: 2m}
tasks:
  - id: inspect
    effect: none
    run: grep -c '^def ' app/wordcount.py > "$AGENTTRACE_RESULT"
    inputs: ["app/**/*.py"]
    verify: [{result: {type: integer, minimum: 2}}]

  - id: test
    needs: [inspect]
    env: {PYTHONPATH: app}
    run: python3 -m unittest discover -s tests
    inputs: ["app/**/*.py"]
    protect: ["tests/**"]
    verify: [{run: python3 -m unittest discover -s tests}]

  - id: build
    needs: [test]
    run: mkdir -p dist && python3 -m zipapp app --main wordcount:main --output dist/wordcount.pyz
    inputs: ["app/**/*.py"]
    outputs: [dist/wordcount.pyz]

  - id: check-artifact
    needs: [build]
    run: echo 'to be, or not to be' | python3 dist/wordcount.pyz > dist/sample.txt
    verify: [{file: dist/sample.txt, contains: 2 be}]
