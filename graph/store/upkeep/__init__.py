"""Backups, restores, pruning and upgrades."""
