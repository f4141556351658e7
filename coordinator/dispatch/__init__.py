"""From due tasks to messages."""
