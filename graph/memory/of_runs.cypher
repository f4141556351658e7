// The latest failures, facts and notes of the run with some key, and of the recent runs whose id or
// name has some text.
MATCH (ledger:Format)
WITH ledger.runs - $recent AS oldest
CALL {
  WITH oldest
  MATCH (r:Run) WHERE r.number > oldest
  WITH r WHERE toLower(r.id + ' ' + r.name) CONTAINS toLower($text)
  WITH r ORDER BY r.number DESC LIMIT $limit
  RETURN collect(r.key) AS keys
}
UNWIND keys + [$key] AS key
WITH DISTINCT key
MATCH (named:Run {key: key})
WITH [(named)-[:HAS_MEMO|KEEPS]->(memo) | memo] AS memos,
  [(named)-[:HAS_TASK]->()-[:HAS_ATTEMPT]->()-[:CAUSED]->(f) | f] AS failures
UNWIND memos + failures AS m
WITH m ORDER BY m.at DESC LIMIT $read
RETURN ID(m) AS node
