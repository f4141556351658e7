// For a holder whose write found nothing to do: a row if that was a repeat.
MATCH (t) WHERE ID(t) = $node AND t.lease = $lease AND t.written >= $number
RETURN t.key AS task
