"""What the API answers, and so what the client and `--json` give."""
