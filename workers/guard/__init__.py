"""The guard: a small process beside each worker slot.

It is the parent of every tool that the slot runs. It renews the slot's lease, and ends the tool's
whole process tree before anybody else can take the task.
"""
