// A page of the runs in which a task is held or uncertain, the newest first.
MATCH (r:Run) WHERE r.state IN ['running', 'paused', 'blocked']
WITH r WHERE r.number < $before AND r.counts[1] + r.counts[7] > 0 AND NOT r.cancel
WITH r ORDER BY r.number DESC LIMIT $limit
RETURN properties(r) AS run
