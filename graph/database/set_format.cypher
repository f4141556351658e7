// Marks a graph as ready for use, once its indexes exist.
MERGE (f:Format) ON CREATE SET f.version = $version, f.runs = 0
