"""Doing the work: the executor, verifier and recovery pools, the guard, tools and checks."""
