// The run, if it is one in which the quick writes may act. They do for the ordinary first attempt
// of an ordinary task what the general ones do, at a third of the cost: the server copies a
// query's whole plan for each call. Whatever they pass over goes to the general ones.
MATCH (r:Run {key: $run})
WITH r, timestamp() AS now WHERE NOT r.cancel AND r.doubted IS NULL
