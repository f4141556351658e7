// The events of a run with numbers in a range.
MATCH (e:Event) WHERE e.run = $uid AND e.seq > $after AND e.seq <= $until
RETURN e.seq AS seq, e.kind AS kind, e.task AS task, e.at AS at, e.actor AS actor, e.was AS was,
  e.to AS to, e.attempt AS attempt, e.outcome AS outcome, e.note AS note, e.detail AS detail
ORDER BY seq
