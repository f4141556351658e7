// Notes how far a reader has got with a run's events. $places maps its name to that number.
MATCH (r:Run {key: $run}) WHERE r.uid = $uid
SET r += $places
