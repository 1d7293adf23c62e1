"""Run a recorded run again in a scratch OpenClaw, where no tool can run."""
