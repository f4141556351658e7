// Carries out the verifier's rulings on stale tasks that it does not verify again.
//> verifying
//> verification
SET t.review = null, t.bound_for = null
WITH r, now, t, item
//> decide
