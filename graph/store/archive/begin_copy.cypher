// The first node of a copy. As an unsettled run, it still shows as archived once it is loaded.
CREATE (r:Run)
SET r += $stored
WITH r
SET r.archived = true, r.unsettled = true, r.passage = 'returning', r.step = 0,
  r.stirred = timestamp()
