// The event at which a run first ended.
MATCH (e:Event {run: $uid}) WHERE e.kind IN ['run_succeeded', 'run_failed', 'run_cancelled']
RETURN min(e.seq) AS seq
