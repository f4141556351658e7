// A page of the runs with numbers in a range, the newest first.
MATCH (r:Run) WHERE r.number < $before AND r.number >= $from
WITH r WHERE r.state IN $wanted
  AND ($search = '' OR toLower(r.id + ' ' + r.name + ' ' + r.goal) CONTAINS toLower($search))
WITH r ORDER BY r.number DESC LIMIT $limit
RETURN properties(r) AS run
