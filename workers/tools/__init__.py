"""Runs commands and Python tools, for every pool."""
