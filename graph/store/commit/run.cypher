SET r += $run_values
