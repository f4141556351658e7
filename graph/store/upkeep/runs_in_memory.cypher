// The runs with numbers in a range that have been accepted, and are not archived.
MATCH (r:Run) WHERE r.number > $from AND r.number <= $until
WITH r WHERE r.archived IS NULL AND NOT r.state IN ['loading', 'abandoned']
RETURN properties(r) AS run
