// Which of some runs and tasks have spent their budgets, and the version of the budgets.
MATCH (r) WHERE ID(r) = $run
CALL {
  UNWIND $payers AS node
  MATCH (payer) WHERE ID(payer) = node
  WITH payer WHERE
    //> reached
  RETURN collect(payer {.id, .uid, .cost, .input_tokens, .output_tokens, .budget_cost, .budget_tokens}) AS reached
}
RETURN reached, coalesce(r.raises, 0) AS version
