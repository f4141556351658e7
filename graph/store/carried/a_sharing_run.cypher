// Any unfinished run that works in a shared folder.
MATCH (r:Run) WHERE r.state IN ['running', 'paused', 'blocked']
WITH r WHERE r.cargo IS NULL
RETURN r.key AS key LIMIT 1
