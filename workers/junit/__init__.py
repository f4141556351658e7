"""JUnit reports, for the executor and the verifier."""
