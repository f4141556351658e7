"""The scenarios of `test_crash_points.py`. Each takes a fleet, a folder and the point's file."""
