// Carries out an operator's rulings, if nothing has happened to the task since it was read.
//> named
WHERE NOT r.cancel AND t.seq = item.seen AND t.lease IS NULL
//> decide
