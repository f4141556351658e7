// Makes a fully loaded run visible, all at once.
MATCH (r:Run {key: $run}) WHERE r.uid = $uid AND r.state = 'loading' AND r.loaded = $size
SET r.state = 'running'
WITH r, timestamp() AS now, [] AS moves
//> run_state
RETURN r.state AS state
