// Makes a revoked procedure's tasks ask an operator before any further attempt.
//> named
SET t.revoked = true
WITH r, now, t WHERE t.asks IS NULL AND t.state IN ['waiting', 'ready']
SET t.asks = 'start'
WITH r, now, t WHERE t.state = 'ready'
WITH r, now, collect({task: t, to: 'ready', kind: 'revoked', note: $note}) AS moves
//> record
RETURN size(moves) AS held
