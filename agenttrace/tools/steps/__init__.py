"""Steps and waits, as a tool's own process sees them."""
