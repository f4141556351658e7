"""Runs' events, carried to the outside."""
