// Stores what is known of the folder of the attempt that a lease holds.
//> fenced
SET a.files = $files
RETURN t.key AS task
