// A row if a run is as it was read.
//> as_read
RETURN r.key AS run
