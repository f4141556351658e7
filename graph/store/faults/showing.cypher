// The latest failures that show each Fault, those that a procedure resolved first, with what the
// later attempts of a verified task have noted. For an archived run, an edge has kept those notes.
UNWIND $keys AS key
MATCH (fault:Fault {key: key})
CALL {
  WITH fault
  MATCH (fault)<-[:SHOWS]-(f)
  WITH f WHERE ID(f) <> $node AND f.at <= coalesce($before, f.at)
  WITH f ORDER BY outdegree(f, 'RESOLVED_BY') DESC, f.at DESC LIMIT $each
  RETURN f
}
RETURN
  //> past_failure
  key,
  [(f)-[:RESOLVED_BY]->(p) WHERE coalesce(p.state, '') <> 'revoked' | p.definition] AS procedures,
  [(f)<-[:CAUSED]-()<-[:HAS_ATTEMPT]-(t)<-[:ABOUT]-(m:Memo)
    WHERE t.state = 'verified' AND m.attempt = t.attempts AND m.attempt > f.attempt
    | [m.at, coalesce(m.message, m.reason)]] AS notes,
  [(f)<-[kept:KEEPS]-() | kept.notes] AS kept_notes
