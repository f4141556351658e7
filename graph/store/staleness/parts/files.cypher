// The digests of the files and the code that each task t stands on: as verified, and as its attempt began.
MATCH (a) WHERE ID(a) = t.latest
RETURN t.id AS id, t.position AS position, t.state AS state, t.spec AS spec,
  CASE WHEN a.category = 'unstable' THEN t.failed_on ELSE a.inputs END AS began_with,
  a.code AS code, t.confined AS confined, a.cwd AS cwd, a.confined AS confined_to_cwd,
  coalesce(t.expires <= timestamp(), false) AS expired,
  [(a)<-[:CHECKED]-(v) WHERE ID(v) = t.proof | v {.inputs, .outputs, .code}] AS verified
