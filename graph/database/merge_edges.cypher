// FalkorDB merges new edges into its tables only when a read asks for their type. Without such
// reads, each write that makes an edge costs time in proportion to the whole graph.
MATCH (f:Format)
RETURN outdegree(f) + indegree(f) + size([(f)-->(other) | other]) AS edges
