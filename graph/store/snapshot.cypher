MATCH (r:Run {key: $run})
CALL {
  UNWIND $keys AS key
  MATCH (t:Task {key: key})
  //> snapshot
