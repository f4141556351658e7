// New edges. The counter of a dependent holds them all, so it is lowered by those that are met.
CALL {
  UNWIND $needs AS need
  MATCH (t:Task {key: need[0]})
  WITH t, need
  MATCH (p:Task {key: need[1]})
  CREATE (t)-[:DEPENDS_ON {inserted: need[2]}]->(p)
  FOREACH (once IN CASE WHEN p.state = 'skipped' AND need[2] IS NULL THEN [1] ELSE [] END |
    //> gate
  )
  WITH t, p WHERE p.state IN CASE WHEN p.optional THEN $met_if_optional ELSE $met END
  WITH t, -count(p) AS more
  //> count_unmet
}
//> free
