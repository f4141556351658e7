// A page of the schedules.
MATCH (s:Schedule) WHERE s.id > $after
RETURN properties(s) AS schedule ORDER BY s.id LIMIT $limit
