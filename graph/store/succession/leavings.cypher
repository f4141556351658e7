// What the snapshots of some tasks lack: their latest attempts' code and verdicts, and whether they
// have had a `once` effect or an undo.
UNWIND $keys AS key
MATCH (t:Task {key: key})
WITH t, coalesce(t.latest, ID(t)) AS latest
MATCH (a) WHERE ID(a) = latest
RETURN t.id AS task, a.id AS attempt, a.code AS code,
  [(a)<-[:CHECKED]-(v) | v {.passed, .checks, .inputs, .outputs, .code, .at, node: ID(v)}] AS verdicts,
  size([(t)<-[:ABOUT]-(effect:Effect) WHERE effect.state <> 'absent' | effect.key]) AS effects
