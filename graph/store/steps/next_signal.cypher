// The oldest unread signal in some mailboxes, if it came in time.
UNWIND $boxes AS box
MATCH (signal:Signal {box: box})
WITH signal WHERE signal.at <= coalesce($due, signal.at)
RETURN ID(signal) AS node, signal.box AS box, signal.value AS value ORDER BY signal.seq LIMIT 1
