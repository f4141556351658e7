// What judge does, for tasks that passed and have no artifact. An item is a task, its checks and
// its inputs.
//> quick_held
CREATE (a)<-[:CHECKED]-(v:Verification {
  id: r.id + '/' + t.id + '@' + toString(t.fence), passed: true, checked: true, checks: item[1],
  inputs: item[2], agent: $actor, at: now
})
//> quick_verified
