// The external tasks of a run that could have run without anybody being asked about it.
MATCH (r:Run {key: $run})
WITH r
MATCH (r)-[:HAS_TASK]->(t)
WHERE t.effect = 'external' AND t.state IN ['waiting', 'held', 'ready', 'verifying', 'recovering']
RETURN t.key AS key, t.state AS state, t.asks AS asks, t.bound_for AS bound_for,
  //> version
  AS version
