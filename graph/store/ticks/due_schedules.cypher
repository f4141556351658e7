// The schedules that are due within $horizon_ms, the soonest first.
WITH timestamp() AS now
WITH now, now + $horizon_ms AS horizon
MATCH (s:Schedule) WHERE s.due <= horizon
WITH now, s ORDER BY s.due LIMIT $limit
RETURN properties(s) AS schedule, now
