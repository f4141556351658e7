// A page of runs, the newest first.
MATCH (r:Run) WHERE r.state IN $wanted
WITH r WHERE r.created < $before OR (r.created = $before AND r.key < $before_key)
WITH r ORDER BY r.created DESC, r.key DESC LIMIT $limit
RETURN properties(r) AS run
