// The first node of a copy. As an unsettled run, it still shows as archived once it is loaded.
// `merge_edges` starts from a Format.
CREATE (r:Run), (:Format)
SET r += $stored
WITH r
SET r.archived = true, r.unsettled = true, r.passage = 'returning', r.step = 0,
  r.stirred = timestamp()
