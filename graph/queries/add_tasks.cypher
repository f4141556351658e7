// Adds the next chunk of a loading run, exactly once. Prerequisites come in earlier or in this one.
MATCH (r:Run {key: $run}) WHERE r.uid = $uid AND r.state = 'loading' AND r.loaded = $offset
//> new_tasks
RETURN r.loaded AS loaded
