// The tasks that $items name, each once. Leaves r, now, t and its item.
MATCH (r:Run {key: $run})
WITH r, timestamp() AS now
UNWIND $items AS item
MATCH (t:Task {key: item.task})
WITH r, now, t, collect(item) AS repeats
WITH r, now, t, repeats[0] AS item
