MATCH (signal) WHERE ID(signal) = $read
SET signal.box = null, r.unread = r.unread - $was_counted
