// All that a task depends on, at any depth.
//> task
CALL algo.BFS(t, -1, 'DEPENDS_ON') YIELD nodes
UNWIND nodes AS p
//> giver
