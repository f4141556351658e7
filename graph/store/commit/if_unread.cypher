// No other wait has read the signal.
MATCH (signal) WHERE ID(signal) = $read
WITH r, now, signal WHERE signal.box = $read_from
