// An attempt is also the decision to start it. `after` names that, as a Decision's id would.
CREATE (t)-[:HAS_ATTEMPT]->(a:Attempt {
  id: r.id + '/' + t.id + '#' + toString(v.number), number: v.number, fence: v.fence,
  lease: intern(v.lease), agent: intern($actor), started: now, cwd: v.cwd, confined: v.confined,
  permit: v.permit, after: CASE WHEN v.lease IS NOT NULL THEN t.seq END
})
SET t.latest = ID(a)
