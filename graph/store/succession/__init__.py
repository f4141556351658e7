"""Runs that take over from earlier ones."""
