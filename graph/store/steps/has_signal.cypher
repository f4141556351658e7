// A row if the run has had the signal with this key.
MATCH (signal:Signal {key: $signal})
RETURN signal.note AS name
