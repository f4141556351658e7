// A row if any lease, backoff or timer is running.
MATCH (t:Task) WHERE t.alarm > 0
RETURN t.key AS task LIMIT 1
