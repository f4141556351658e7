// A prerequisite that an extension added only makes a task wait.
MATCH (t)<-[link:DEPENDS_ON]-(dependent) WHERE link.inserted IS NULL
WITH DISTINCT dependent AS t
//> gate
