// A projection for the WITH that follows a CREATE. FalkorDB merges new nodes into its table of
// labels only if labels() is called before any SET. Unmerged, they slow every later write.
labels(r) AS merged
