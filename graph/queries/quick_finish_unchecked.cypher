// The same as quick_finish, for tasks that leave the verifier nothing to check.
//> quick_held
SET a.outcome = 'succeeded', a.ended = now, a.result = item[1], a.log = item[2], a.exit_code = item[3],
  a.code = $code
CREATE (a)<-[:CHECKED]-(v:Verification {
  id: r.id + '/' + t.id + '@' + toString(t.fence), passed: true, checked: false, agent: $actor, at: now
})
//> quick_verified
