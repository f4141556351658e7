// An expression: whether the run or task `payer` has spent its budget. Null if it has none.
// A run's own does not hold up its undo.
payer.undo IS NULL AND (
  coalesce(payer.cost, 0) >= payer.budget_cost
    OR coalesce(payer.input_tokens, 0) + coalesce(payer.output_tokens, 0) >= payer.budget_tokens
)
