// The recovery pool's repair. The approval is looked at in this very write.
//> fenced
  AND t.state = 'recovering'
MATCH (p:Procedure {key: $procedure.key})
WITH r, p WHERE p.state = 'approved' OR (p.key IN r.procedures AND coalesce(p.state, '') <> 'revoked')
MERGE (turn:Resource {key: $turn.key}) ON CREATE SET turn.name = $turn.name, turn.capacity = 1
WITH r
//> mend
