"""The execution memory: plans, states, the store and its audit. Imports no other room."""
