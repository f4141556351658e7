// The markings that are unfinished.
MATCH (r:Run) WHERE r.marking > 0
WITH r
MATCH (r)-[:HAS_MARKING]->(m) WHERE m.open
RETURN m.order AS order, timestamp() - m.at AS age_ms, timestamp() - r.updated AS silent_ms
