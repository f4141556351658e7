// The ids of the tasks that a run's plan has at some positions. Those were added in their order,
// as the events from 2 on.
MATCH (e:Event) WHERE e.run = $uid AND e.seq >= $from AND e.seq <= $until
WITH e WHERE e.kind = 'added' AND e.tasks IS NOT NULL
  AND ([] + e.detail)[0] STARTS WITH ('{"position":' + toString(e.seq - 2) + ',')
RETURN e.seq - 2 AS position, string.join(e.tasks, ' ') AS tasks
