// The properties that few new tasks have. Each of $new_values is a key, and those.
UNWIND $new_values AS new
WITH r, now, new[0] AS key, new[1] AS own
MATCH (added:Task {key: key})
SET added += own
WITH r, now, count(*) AS done
