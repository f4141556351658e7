"""The execution memory: the rules, and the store that commits what they decide."""
