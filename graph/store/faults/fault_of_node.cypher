// A Failure by its number.
MATCH (f) WHERE ID(f) = $node
WITH f WHERE f:Failure
//> shown
