// What is stored of each Procedure p.
RETURN p {.key, .id, .version, .definition, .state, .listed, .planned, .successes, .failures,
  node: ID(p)} AS procedure
