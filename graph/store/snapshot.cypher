// A run and some of its tasks.
MATCH (r:Run {key: $run})
CALL {
  UNWIND $keys AS key
  MATCH (t:Task {key: key})
  //> snapshot
