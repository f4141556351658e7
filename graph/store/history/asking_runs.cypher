// A page of the runs in which a task is held or uncertain, the newest first.
MATCH (r:Run) WHERE r.state IN ['running', 'paused', 'blocked']
WITH r WHERE r.number < $before AND any(i IN $asking WHERE r.counts[i] > 0) AND NOT r.cancel
WITH r ORDER BY r.number DESC LIMIT $limit
RETURN properties(r) AS run
