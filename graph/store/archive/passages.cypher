// The runs that are on their way to the archive or back, and have not moved for some time.
MATCH (r:Run) WHERE r.passage IN ['leaving', 'returning', 'settling']
WITH r WHERE r.stirred <= timestamp() - $silent_ms
RETURN r.id AS id
