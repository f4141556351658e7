// The Event nodes of a run whose first numbers are in a range. One with `tasks` stands for as many
// events in a row, and each of its lists has a value for each.
MATCH (e:Event) WHERE e.run = $uid AND e.seq > $from AND e.seq <= $until
WITH e WHERE e.seq + coalesce(size(e.tasks), 1) - 1 > $after
RETURN e.seq AS seq, e.kind AS kind, coalesce(e.tasks, e.task) AS task, e.at AS at, e.actor AS actor,
  e.was AS was, e.to AS to, e.attempt AS attempt, e.outcome AS outcome, e.note AS note,
  e.detail AS detail
ORDER BY seq
