// Another task of the run for which the same fault was repaired after this task's attempt began.
//> task
//> attempt
WITH t, a
MATCH (f:Failure {signature: $fault})
WITH t, a, f WHERE f.run = $run AND f.task <> t.id
MATCH (f)<-[:AFTER]-()-[:INSERTED]->(step) WHERE step.ends_repair AND step.state = 'verified'
WITH a, f, step
MATCH (step)-[:HAS_ATTEMPT]->(done) WHERE done.ended > a.started
RETURN f.task AS task LIMIT 1
