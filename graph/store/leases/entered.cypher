// When a run's event happened. It may share a node with some that come before.
WITH $seq - $pack AS before
MATCH (e:Event) WHERE e.run = $uid AND e.seq <= $seq AND e.seq > before
RETURN max(e.at) AS at
