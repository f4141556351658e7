// The folders that the runs with numbers in a range work in.
MATCH (r:Run) WHERE r.number > $from AND r.number <= $until
RETURN DISTINCT r.workspace AS workspace
