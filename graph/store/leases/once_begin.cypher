// Opens the journal's entry for an effect, unless somebody has. $call names this very request.
//> fenced
WHERE t.state = 'running'
MERGE (effect:Effect {key: $key}) ON CREATE SET effect.id = $name, effect.state = 'absent'
WITH r, now, t, a, effect, $name AS note
FOREACH (kind IN CASE WHEN effect.state = 'absent' AND NOT r.cancel AND t.probed IS NULL THEN ['effect_begun'] ELSE [] END |
  SET effect.state = 'open', effect.call = $call, effect.lease = $lease, effect.at = now,
    t.open_effects = coalesce(t.open_effects, []) + [$name]
  CREATE (effect)-[:ABOUT]->(t)
  //> annotate
)
SET effect.awaited = CASE WHEN effect.call = $call THEN $awaited ELSE effect.awaited END
RETURN effect.state AS state, effect.call AS call, effect.result AS result,
  coalesce(effect.awaited, false) AS awaited
