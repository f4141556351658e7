// Carries out an operator's rulings, if nothing has happened to the task since it was read.
//> named
WHERE NOT r.cancel AND r.marking = 0 AND t.lease IS NULL AND item.seen =
//> version
// After a restore: an effect that happened since the backup has no attempt in the graph, so it gets
// one. If the task still waits for prerequisites, its verification waits with it.
FOREACH (once IN CASE WHEN item.kind = 'presumed' THEN [1] ELSE [] END |
  CREATE (t)-[:HAS_ATTEMPT]->(:Attempt {
    id: r.id + '/' + t.id + '#' + toString(t.attempts + 1), number: t.attempts + 1, fence: t.fence,
    agent: $actor, started: now, ended: now, outcome: 'interrupted', error: item.reason,
    presumed: true
  })
  SET t.attempts = t.attempts + 1, t.latest = null, t.stands_if_undone = null, r.doubted = true,
    t.review = CASE WHEN t.unmet > 0 THEN 'suspect' END
)
WITH r, now, t, item
//> decide
