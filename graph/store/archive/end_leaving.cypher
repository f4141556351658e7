// Only the Run is left.
//> in_passage
  AND r.step = $step
SET r.passage = null, r.step = null, r.stirred = null
