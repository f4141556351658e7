"""Plans: their models, how they are read, and what makes one valid."""
