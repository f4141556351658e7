// The runs with numbers in a range that have ended, and have been left alone for some time.
MATCH (r:Run) WHERE r.number > $from AND r.number <= $until
WITH r WHERE r.archived IS NULL AND r.state IN ['succeeded', 'failed', 'cancelled']
  AND r.updated <= timestamp() - $age_ms AND coalesce(r.stirred, 0) <= timestamp() - $age_ms
RETURN properties(r) AS run ORDER BY r.number
