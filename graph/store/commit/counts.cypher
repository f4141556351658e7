// What the events make of the run's number and counts.
SET r.seq = r.seq + $happened, r.updated = now, r.excused = r.excused + $excused,
  r.counts = [i IN range(0, size($counts) - 1) | coalesce(r.counts[i], 0) + $counts[i]]
