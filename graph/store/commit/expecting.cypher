SET r.expecting = coalesce(r.expecting, 0) + $expecting
