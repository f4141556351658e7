// Counts down the calls of parents whose children have ended. The last child wakes its parent.
CALL {
  WITH r
  UNWIND $children AS row
  MATCH (t) WHERE ID(t) = row[0]
  WITH r, t, collect($values[row[1]]) AS news WHERE t.calls IS NOT NULL
  SET t.version = $version, t.calls_left = [i IN range(0, size(t.calls) - 1) | t.calls_left[i]
    + reduce(n = 0, one IN news | n + CASE WHEN one.call = t.calls[i] THEN one.more ELSE 0 END)]
  WITH r, t
  RETURN collect(CASE WHEN t.state = 'suspended' AND 0 IN t.calls_left AND t.called_off IS NULL
    AND NOT r.cancel THEN t END) AS woken
}
//> wake
