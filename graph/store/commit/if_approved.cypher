// The run may still use the procedure.
MATCH (p:Procedure {key: $procedure})
WHERE p.state = 'approved' OR (p.key IN r.procedures AND coalesce(p.state, '') <> 'revoked')
