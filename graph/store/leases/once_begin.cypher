// Opens the journal's entry for an effect, unless somebody has. $call names this very request.
//> fenced
  AND t.state = 'running'
MERGE (effect:Effect {key: $key}) ON CREATE SET effect.id = $name, effect.state = 'absent'
WITH r, now, t, effect, effect.state = 'absent' AND NOT r.cancel AS opens
FOREACH (once IN CASE WHEN opens THEN [1] ELSE [] END |
  SET effect.state = 'open', effect.call = $call, effect.lease = $lease, effect.at = now,
    t.open_effects = coalesce(t.open_effects, []) + [$name]
  CREATE (effect)-[:ABOUT]->(t)
)
WITH r, now, t, effect, opens
SET effect.awaited = CASE WHEN effect.call = $call THEN $awaited ELSE effect.awaited END
WITH r, now, t, effect, opens
CALL {
  WITH r, now, t, opens
  WITH r, now, [yes IN [opens] WHERE yes
    | {task: t, kind: 'effect_begun', attempt: t.attempts, note: $name}] AS notes
  //> annotate
  RETURN count(r) AS annotated
}
RETURN effect.state AS state, effect.call AS call, effect.result AS result,
  coalesce(effect.awaited, false) AS awaited
