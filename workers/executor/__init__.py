"""The pool that does the work."""
