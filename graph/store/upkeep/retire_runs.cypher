// Hides some of the runs that ended before a time, and frees their ids. They are then discarded.
MATCH (r:Run) WHERE r.state IN ['succeeded', 'failed', 'cancelled']
WITH r WHERE r.updated <= $before AND r.marking = 0 AND r.passage IS NULL
WITH r LIMIT $limit
SET r.state = 'abandoned', r.key = null
RETURN count(r) AS runs
