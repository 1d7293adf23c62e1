"""OpenClaw as a program: its commands, and the entries of its config that are ours. Capture uses neither."""
