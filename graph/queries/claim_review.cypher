// Leases tasks that wait in $state for a verifier or a recovery worker.
//> named
WHERE NOT r.cancel AND r.marking = 0 AND t.queue = t.lane + ':' + $state
//> lease
