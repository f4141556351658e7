"""The local fleet: its folder, its supervisor, and how commands reach it."""
