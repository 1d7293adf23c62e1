"""Take over OpenClaw's native memory and give it back: shadow, activate, restore. docs/control-plane.md tells how."""
