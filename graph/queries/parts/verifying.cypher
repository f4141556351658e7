// The tasks that this verifier holds, unless evidence went stale while it looked. Adds its agent g.
//> fenced
  AND t.state = 'verifying' AND t.overtaken IS NULL AND r.marking = 0
MERGE (g:Agent {key: $actor_key}) ON CREATE SET g.name = $actor
WITH r, now, t, item, g, item.verification AS seen
//> attempt
