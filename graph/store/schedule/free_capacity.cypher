// How many more tasks could take each of the named resources.
UNWIND $keys AS key
MATCH (resource:Resource {key: key})
WITH resource, timestamp() AS now
RETURN resource.name AS name,
  //> room
  AS free
