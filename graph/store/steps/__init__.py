"""Journals of steps, and what ends their waits: answers, signals, children and budgets."""
