name: refactor
goal: Rename `calc` to `total` in both modules, without touching the tests
workspace: project
defaults: {protect: ["tests/**"]}

tasks:
  - id: cart
    agent: In cart.py, rename calc to total. Commit.
    verify: [python3 -B -m unittest tests.test_cart, git diff --quiet HEAD]
  - id: invoice
    agent: In invoice.py, rename calc to total. Commit.
    verify: [python3 -B -m unittest tests.test_invoice, git diff --quiet HEAD]
  - id: merge
    needs: [cart, invoice]
    effect: idempotent
    run: git merge --quiet --no-edit first second
    verify: python3 -B -m unittest tests.test_cart tests.test_invoice
