// The runs that somebody began to load, cancel or discard.
MATCH (r:Run) WHERE r.state IN ['loading', 'abandoned', 'running']
WITH r WHERE r.state <> 'running' OR r.cancel
RETURN coalesce(r.key, r.uid) AS run, r.state AS state, timestamp() - r.updated AS silent_ms
