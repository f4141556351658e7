// The run has not had this signal, and has room for it.
CALL {
  MATCH (same:Signal {key: $signal})
  RETURN count(same) AS known
}
WITH r, now, known WHERE known = 0 AND coalesce(r.unread, 0) < $most_unread
