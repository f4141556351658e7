// Drafts a procedure that stands for two others. It is proposed once both have worked.
WITH $version AS version
//> procedure
WITH p
UNWIND $sources AS key
MATCH (source:Procedure {key: key})
MERGE (p)-[:LEARNED_FROM]->(source)
WITH DISTINCT p AS general WHERE general.draft
//> propose_general
