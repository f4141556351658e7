// Makes restored external tasks uncertain. One that had no attempt under way gets a presumed one, for
// the operator to rule on. If it still waits for prerequisites, that ruling waits with it.
//> named
FOREACH (once IN CASE WHEN item.kind = 'presumed' THEN [1] ELSE [] END |
  CREATE (t)-[:HAS_ATTEMPT]->(:Attempt {
    id: r.id + '/' + t.id + '#' + toString(t.attempts + 1), number: t.attempts + 1, fence: t.fence,
    agent: $actor, started: now, ended: now, outcome: 'interrupted', error: item.reason,
    presumed: true
  })
  SET t.attempts = t.attempts + 1, t.latest = null,
    t.review = CASE WHEN t.unmet > 0 THEN coalesce(t.review, 'suspect') ELSE t.review END
)
SET r.doubted = true
WITH r, now, t, item
//> decide
