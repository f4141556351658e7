// How many more tasks could hold each of the named resources.
UNWIND $keys AS key
MATCH (resource:Resource {key: key})
RETURN resource.name AS name, resource.capacity - outdegree(resource, 'HELD_BY') AS free
