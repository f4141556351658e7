// No signal lies in the mailboxes that tasks are about to wait at.
CALL {
  UNWIND $boxes AS box
  MATCH (unread:Signal {box: box})
  WITH unread LIMIT 1
  RETURN count(unread) AS found
}
WITH r, now, found WHERE found = 0
