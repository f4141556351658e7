// Whether a run is archived, and a number that changes whenever it goes or comes back.
MATCH (r:Run {key: $run})
RETURN r.archived AS archived, r.crossings AS crossings
