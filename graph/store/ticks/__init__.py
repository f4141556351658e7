"""Schedules, which start a run at each of their ticks."""
