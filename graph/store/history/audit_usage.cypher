// The records of some of a run's events that say what was spent, of any generation.
MATCH (e:Event) WHERE e.run = $uid AND e.seq > $from AND e.seq <= $until
WITH e WHERE e.fields CONTAINS '"usage":'
RETURN e.task AS task, e.fields AS fields
