// One page of a journal.
MATCH (s:Step {page: $key})
WITH s ORDER BY s.seq
RETURN collect([s.note, s.kind, s.fields, s.result, s.attempt, s.at]) AS records
