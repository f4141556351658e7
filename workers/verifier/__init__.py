"""The pool that checks it."""
