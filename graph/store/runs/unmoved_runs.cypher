// The runs that have yet to follow a move of their project, with how many effects each has left.
MATCH (r:Run) WHERE r.key IS NOT NULL AND coalesce(r.move, '') <> $move
WITH r, r.state IN ['succeeded', 'loading'] OR r.cancel AS has_ended
CALL {
  WITH r, has_ended
  WITH r, has_ended WHERE NOT has_ended
  MATCH (r)-[:HAS_TASK]->(t) WHERE t.effect = 'external' AND t.state <> 'verified'
  RETURN count(t) AS effects
}
RETURN r.key AS key, r.id AS id, r.state AS state, r.workspace AS workspace, has_ended, effects,
  r.has_agents AS has_agents
