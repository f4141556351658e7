// Notes on a run that one of its records cannot be read. A resume takes the note away.
MATCH (r:Run {key: $run}) WHERE r.fault IS NULL
SET r.fault = $fault
