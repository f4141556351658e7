// How many runs ended before a time.
MATCH (r:Run) WHERE r.state IN ['succeeded', 'failed', 'cancelled']
WITH r WHERE r.updated <= $before AND r.marking = 0
RETURN count(r) AS runs
