"""What is due, and what waits for each pool."""
