// What the events make of the run's number and counts. The counts have stood since `counted`, and
// that time was work if a task was under way.
SET r.worked = r.worked + CASE WHEN any(i IN $in_flight WHERE r.counts[i] > 0) THEN now - r.counted ELSE 0 END,
  r.counted = now, r.seq = r.seq + $happened, r.updated = now, r.excused = r.excused + $excused,
  r.counts = [i IN range(0, size($counts) - 1) | coalesce(r.counts[i], 0) + $counts[i]]
