"""What is and what was, and the audit of both."""
