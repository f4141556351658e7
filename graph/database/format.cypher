// The version of the format that this graph is stored in.
MATCH (f:Format)
RETURN f.version AS version
