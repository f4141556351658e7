"""Gives each task of a run with `files: carried` a folder, and stores what it leaves there."""
