// An operator's repair is kept as the draft of a Procedure.
WITH r, now, $draft AS version
//> procedure
