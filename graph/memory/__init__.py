"""What the past can tell: signatures, causes, recall and briefs."""
