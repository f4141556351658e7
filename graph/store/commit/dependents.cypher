// Moves the counters of the dependents of tasks that have become met, or are so no longer.
CALL {
  UNWIND $dependents AS row
  MATCH (p) WHERE ID(p) = row[0]
  MATCH (p)<-[:DEPENDS_ON]-(t)
  WITH t, sum($values[row[1]].unmet) AS more
  //> count_unmet
}
//> free
