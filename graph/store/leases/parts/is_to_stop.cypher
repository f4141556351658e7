// An expression: whether the holder of t is to stop it. A child whose parent has ended is stopped
// too, but never in the middle of an effect.
r.cancel OR (t.called_off IS NOT NULL AND t.state = 'running' AND t.effect <> 'external'
  AND size(coalesce(t.open_steps, t.open_effects, [])) = 0)
