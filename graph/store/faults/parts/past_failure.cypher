// The first column of a RETURN: the Failure f, which is pruned if no attempt or archived run has it.
f {.id, .run, .task, .attempt, .message, .at, node: ID(f),
  pruned: indegree(f, 'CAUSED', 'KEEPS') = 0} AS failure,
