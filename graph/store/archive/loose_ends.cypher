// What may yet move a run's tasks.
//> run
MATCH (r)-[:HAS_TASK]->(t)
WITH t, [(t)<-[:INSERTED]-(repair) WHERE repair.open | ID(repair)] AS repairs
RETURN count(coalesce(t.alarm, t.lease)) AS timers,
  count(CASE WHEN t.state = 'verified' THEN t.expires END) AS expiring,
  count(head(repairs)) AS open_repairs
