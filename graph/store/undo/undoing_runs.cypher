// The runs whose undo is being prepared.
MATCH (r:Run) WHERE r.undo IN ['stopping', 'adding']
WITH r WHERE NOT r.cancel AND r.key IS NOT NULL
RETURN r.key AS key, r.id AS id, r.seq AS seq
