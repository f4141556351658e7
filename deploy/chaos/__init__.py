"""The parts of a chaos run: work with real effects, the faults, and the judgement.

`agenttrace.chaos` puts them together, because it drives the fleet through the public client.
"""
