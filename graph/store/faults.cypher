// The unfinished runs in which a record could not be read.
MATCH (r:Run) WHERE r.state IN ['running', 'paused', 'blocked']
WITH r WHERE r.fault IS NOT NULL
RETURN r.id AS run, r.fault AS fault LIMIT $limit
