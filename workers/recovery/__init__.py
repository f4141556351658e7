"""The pool that rules on what went wrong."""
