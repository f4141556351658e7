"""The machine that a process runs on: its settings, disk, forks and connections."""
