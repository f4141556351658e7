// The named tasks that $lease holds.
//> named
WHERE
//> fence
