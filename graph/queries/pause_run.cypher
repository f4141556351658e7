// Pauses or resumes an unfinished run. Attempts that are under way go on to their verdicts.
MATCH (r:Run {key: $run}) WHERE r.state IN ['running', 'paused', 'blocked'] AND NOT r.cancel
SET r.pause = $pause, r.fault = CASE WHEN $pause THEN r.fault END
WITH r, timestamp() AS now
//> run_state
WITH r
RETURN r.state AS state
