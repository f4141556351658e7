// Stores seen as a Verification, unless it is null. Takes r, now, t, a and seen.
// The task names the one that holds by its id, and as `proof` by the database's own number.
FOREACH (once IN CASE WHEN seen IS NULL THEN [] ELSE [1] END |
  CREATE (a)<-[:CHECKED]-(v:Verification {
    id: r.id + '/' + t.id + '@' + toString(t.fence), passed: seen.passed, checked: t.checked,
    checks: seen.checks, inputs: seen.inputs, outputs: seen.outputs, agent: $actor, at: now
  })
  SET t.proof = CASE WHEN seen.passed THEN ID(v) ELSE t.proof END
)
FOREACH (once IN CASE WHEN seen.passed THEN [1] ELSE [] END |
  SET t.verification = r.id + '/' + t.id + '@' + toString(t.fence), t.stale = null,
    t.expires = CASE WHEN seen.keeps_expiry THEN t.expires ELSE now + t.fresh_ms END
)
