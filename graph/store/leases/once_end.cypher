// Records that an effect is done. Only the attempt that began it can, while it holds its task.
//> fenced
MATCH (effect:Effect {key: $key})
WITH r, now, t, a, effect, $name AS note WHERE effect.lease = $lease AND effect.state <> 'absent'
FOREACH (kind IN CASE WHEN effect.state = 'open' THEN ['effect_done'] ELSE [] END |
  SET effect.state = 'done', effect.result = $result,
    t.open_effects = [name IN t.open_effects WHERE name <> $name]
  //> annotate
)
RETURN t.key AS task
