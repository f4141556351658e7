SET t += v, t.version = $version, t.state = intern(coalesce(v.state, t.state))
