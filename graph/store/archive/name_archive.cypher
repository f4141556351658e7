// Names the blob that is to hold a run.
//> as_read
SET r.draft = $archive
RETURN r.key AS run
