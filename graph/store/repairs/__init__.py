"""Procedures, and the repairs that they become."""
