// The tasks in $items that $lease holds, if quick_claim began their attempts and nothing has been
// ruled on them. Adds t, a and item.
//> quick_run
UNWIND $items AS item
MATCH (t:Task {key: item[0]})
WITH r, now, t, item
WHERE
  //> fence
  AND t.state = $was AND t.attempts = 1 AND t.latest IS NOT NULL
  AND t.checked = $checked AND coalesce(t.open_effects, t.mended, t.reason) IS NULL
MATCH (a) WHERE ID(a) = t.latest
