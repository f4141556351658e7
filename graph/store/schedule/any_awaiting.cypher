// A row if a run's undo is being prepared, or an outside service may signal to a run that waits.
MATCH (r:Run {state: 'running'})
WHERE r.undo IN ['stopping', 'adding'] OR (r.address_secret IS NOT NULL AND r.expecting > 0)
RETURN r.key AS run LIMIT 1
