// Records that an effect is done. Only the attempt that began it can, while it holds its task.
//> fenced
WITH r, now, t
MATCH (effect:Effect {key: $key})
WITH r, now, t, effect WHERE effect.lease = $lease AND effect.state <> 'absent'
WITH r, now, t, effect, effect.state = 'open' AS ends
SET effect.state = 'done', effect.result = CASE WHEN ends THEN $result ELSE effect.result END,
  t.open_effects = [name IN t.open_effects WHERE name <> $name]
WITH r, now, t, ends
CALL {
  WITH r, now, t, ends
  WITH r, now, [yes IN [ends] WHERE yes
    | {task: t, kind: 'effect_done', attempt: t.attempts, note: $name}] AS notes
  //> annotate
  RETURN count(r) AS annotated
}
RETURN t.key AS task
