"""Reads and writes the graph. Each subject has its queries beside its Python."""
