// Stores item.verification, if there is one. Takes r, now, t, a, item and the agent g.
FOREACH (seen IN CASE WHEN item.verification IS NULL THEN [] ELSE [item.verification] END |
  CREATE (a)<-[:CHECKED]-(:Verification {
    id: r.id + '/' + t.id + '@' + toString(t.fence), passed: seen.passed, checked: t.checked,
    checks: seen.checks, inputs: seen.inputs, outputs: seen.outputs, at: now
  })-[:BY]->(g)
  SET t.verification = CASE WHEN seen.passed THEN r.id + '/' + t.id + '@' + toString(t.fence) END
)
