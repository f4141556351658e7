// An operator's repair, if nothing has happened to the task since it was read. It is kept as the
// draft of a Procedure.
//> named
WHERE NOT r.cancel AND r.marking = 0 AND r.loaded = $offset AND item.seen =
//> version
WITH r, $procedure AS version
//> procedure
WITH r
//> mend
