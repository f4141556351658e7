// Adds `more` to the counter of each task t. At 0, it goes where the machine has said that it would.
// A counter that falls takes the version with it, so that `freed` can foresee both.
WITH t, more, t.unmet + more AS unmet, t.unmet + more = 0 AND t.next IS NOT NULL AS is_free
SET t.unmet = unmet, t.version = CASE WHEN more < 0 THEN coalesce(t.version, 0) + more ELSE $version END
RETURN collect(CASE WHEN is_free THEN t END) AS freed
