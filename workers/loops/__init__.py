"""Runs many async tools in one process, each under its own lease."""
