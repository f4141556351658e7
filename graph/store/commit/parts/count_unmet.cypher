// Adds `more` to the counter of each task t. At 0, it goes where the machine has said that it would.
WITH t, t.unmet + more AS unmet, t.unmet + more = 0 AND t.next IS NOT NULL AS is_free
SET t.unmet = unmet, t.version = $version
RETURN collect(CASE WHEN is_free THEN t END) AS freed
