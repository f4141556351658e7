"""The HTTP API. The command line and the Python client both go through it."""
