// Frees the id of a half-loaded run: the one that $uid names, and any whose submitter went silent.
MATCH (r:Run {state: 'loading'}) WHERE r.uid = $uid OR r.updated < timestamp() - $silence_ms
SET r.state = 'abandoned', r.key = null
