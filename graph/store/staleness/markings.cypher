// The markings that are unfinished.
MATCH (m:Marking {open: true})
WITH m
MATCH (m)<-[:HAS_MARKING]-(r)
RETURN r.key AS run_key, m.order AS order, timestamp() - m.at AS age_ms,
  timestamp() - r.updated AS silent_ms
