"""Evidence that no longer holds."""
