// Adds `more` to the counter of each task t. At 0, it goes where the machine has said that it would.
// A counter that falls takes the version with it, so that `TaskRecord.freed` can foresee both.
// A sum is a float, which cannot hold a version.
WITH t, toInteger(more) AS more, t.unmet + more = 0 AND t.next IS NOT NULL AS is_free
SET t.unmet = t.unmet + more,
  t.version = CASE WHEN more < 0 THEN coalesce(t.version, 0) + more ELSE $version END
RETURN collect(CASE WHEN is_free THEN t END) AS freed
