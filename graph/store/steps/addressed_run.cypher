// A run that has given out an address.
MATCH (r:Run {key: $run})
WITH r WHERE r.address_secret IS NOT NULL
RETURN r.id AS id, r.address_secret AS secret
