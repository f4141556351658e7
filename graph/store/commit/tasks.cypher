// Times come as offsets, so that only the database's clock counts.
WITH r, now, t, v, keys(v) AS names
SET t += v, t.version = $version, t.state = intern(coalesce(v.state, t.state)),
  t.seq = CASE WHEN 'seq' IN names THEN r.seq + 1 ELSE t.seq END,
  t.alarm = CASE WHEN 'alarm' IN names THEN now + v.alarm ELSE t.alarm END,
  t.began = CASE WHEN 'began' IN names THEN now + v.began ELSE t.began END,
  t.woken = CASE WHEN 'woken' IN names THEN now + v.woken ELSE t.woken END,
  t.expires = CASE WHEN 'expires' IN names THEN now + v.expires ELSE t.expires END
