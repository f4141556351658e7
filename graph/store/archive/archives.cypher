// The archives of the runs with numbers in a range.
MATCH (r:Run) WHERE r.number > $from AND r.number <= $until
WITH r WHERE r.archive IS NOT NULL AND r.key IS NOT NULL
RETURN r.id AS id, r.archive AS archive, r.archived AS archived
