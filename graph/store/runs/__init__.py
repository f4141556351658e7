"""Submitting, extending and steering runs."""
