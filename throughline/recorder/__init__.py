"""Opt-in recording of runs, and their replay without side effects."""
