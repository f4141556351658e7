MATCH (a) WHERE ID(a) = t.latest
SET a += v, a.ended = coalesce(a.ended, now), a.outcome = intern(coalesce(v.outcome, a.outcome)),
  a.code = intern(coalesce(v.code, a.code))
