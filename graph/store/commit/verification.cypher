MATCH (a) WHERE ID(a) = t.latest
CREATE (a)<-[:CHECKED]-(seen:Verification {
  id: r.id + '/' + t.id + '@' + toString(t.fence), passed: v.passed, checks: intern(v.checks),
  inputs: v.inputs, outputs: v.outputs, code: intern(v.code), agent: intern($actor), at: now
})
SET t.proof = CASE WHEN v.passed THEN ID(seen) ELSE t.proof END
