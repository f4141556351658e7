// What an operator's command needs to know of each named task.
UNWIND $keys AS key
MATCH (t:Task {key: key})
RETURN
  //> standing
  AS task
