// A row if $lease holds the task, with r, now, t and its latest attempt a.
MATCH (r:Run {key: $run})
WITH r, timestamp() AS now
MATCH (t:Task {key: $task}) WHERE t.lease = $lease
WITH r, now, t
MATCH (a) WHERE ID(a) = t.latest
WITH r, now, t, a
