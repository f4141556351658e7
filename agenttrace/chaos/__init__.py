"""Plays the operator of a chaos run."""
