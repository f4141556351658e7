"""The one write that moves tasks."""
