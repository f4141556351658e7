// Stores seen as a Verification, unless it is null. Takes r, now, t, a, seen and the agent g.
FOREACH (once IN CASE WHEN seen IS NULL THEN [] ELSE [1] END |
  CREATE (a)<-[:CHECKED]-(:Verification {
    id: r.id + '/' + t.id + '@' + toString(t.fence), passed: seen.passed, checked: t.checked,
    checks: seen.checks, inputs: seen.inputs, outputs: seen.outputs, at: now
  })-[:BY]->(g)
)
FOREACH (once IN CASE WHEN seen.passed THEN [1] ELSE [] END |
  SET t.verification = r.id + '/' + t.id + '@' + toString(t.fence), t.stale = null,
    t.expires = CASE WHEN seen.keeps_expiry THEN t.expires ELSE now + t.fresh_ms END
)
