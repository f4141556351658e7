// The tasks in $items that $lease holds. Leaves r, now, t and its item.
MATCH (r:Run {key: $run})
WITH r, timestamp() AS now
UNWIND $items AS item
MATCH (t:Task {key: item.task})
WITH r, now, t, item WHERE t.lease = $lease
