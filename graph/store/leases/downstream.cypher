// Some of the tasks that wait for this one, directly or not. Without the LIMIT it is exponential.
//> task
MATCH (t)<-[:DEPENDS_ON*1..32]-(later)
RETURN later.key AS key LIMIT 32
