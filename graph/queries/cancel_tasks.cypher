// Cancels some of a cancelled run's tasks. A leased one is left to its holder, who stops the tool.
MATCH (r:Run {key: $run}) WHERE r.cancel
WITH r, timestamp() AS now
MATCH (r)-[:HAS_TASK]->(t)
WHERE t.lease IS NULL AND NOT t.state IN ['verified', 'failed', 'cancelled']
WITH r, now, t LIMIT $limit
WITH r, now, collect({task: t, to: 'cancelled', kind: 'cancelled'}) AS moves
//> record
//> release
RETURN size(moves) AS cancelled
