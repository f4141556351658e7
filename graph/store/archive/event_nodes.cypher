// The Event nodes of a run whose first numbers are in a range.
MATCH (e:Event) WHERE e.run = $uid AND e.seq > $from AND e.seq <= $until
RETURN collect(ID(e)) AS nodes
