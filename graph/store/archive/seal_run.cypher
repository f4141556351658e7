// From here on the run is its archive, and an odd number of crossings keeps every commit away.
//> as_read
  AND r.draft = $archive
SET r.archive = $archive, r.draft = null, r.archived = true, r.crossings = $crossings + 1,
  r.passage = 'leaving', r.step = 0, r.stirred = timestamp()
