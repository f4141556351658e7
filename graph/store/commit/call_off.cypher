// The children of a parent that has ended start no further attempt. An alarm has the coordinator
// cancel those that nobody is working on, and until then the run expects that.
CALL {
  WITH now
  UNWIND $call_off AS row
  MATCH (t) WHERE ID(t) = row[0]
  MATCH (t)-[:CALLED]->(child) WHERE NOT child.state IN $settled
  WITH now, child, child.state IN ['waiting', 'held', 'ready', 'suspended'] AS rests,
    child.expects IS NOT NULL AS did_expect
  SET child.called_off = true, child.version = $version,
    child.alarm = CASE WHEN rests THEN now ELSE child.alarm END,
    child.expects = CASE WHEN rests THEN true END
  RETURN count(CASE WHEN rests AND NOT did_expect THEN child END) AS more
}
SET r.expecting = coalesce(r.expecting, 0) + more
