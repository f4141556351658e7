"""What is too large for the graph: logs, results, checkpoints and artifacts."""
