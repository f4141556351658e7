// FalkorDB merges new nodes into its table of labels only when a read asks for labels. Without
// such reads, each write that follows a CREATE costs time in proportion to the whole graph.
MATCH (f:Format)
RETURN labels(f) AS labels
