// The secret behind the addresses of a run's signals, which is made when it is first needed.
MATCH (r:Run {key: $run})
SET r.address_secret = coalesce(r.address_secret, $secret)
RETURN r.address_secret AS secret
