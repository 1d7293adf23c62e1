"""Memory across an OpenClaw agent's chats, cron jobs and heartbeats. docs/reference.md describes this interface."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from throughline.errors import ThroughlineError, UsageError

if TYPE_CHECKING:
    from throughline.recall.library import Library

__all__ = ["ThroughlineError", "UsageError", "open_memory"]


def open_memory(
    workspace: str | os.PathLike[str] | None = None,
    *,
    agent_id: str | None = None,
    session_key: str | None = None,
    sender: str | None = None,
    config_dir: str | None = None,
    state_dir: str | None = None,
) -> Library:
    """Open an agent's memory as the reader in a session has it, or, with no session and no sender, as the operator."""
    from throughline import session_keys
    from throughline.config import load_settings
    from throughline.model import Identity
    from throughline.operations.workspaces import existing_workspace
    from throughline.recall.library import Library

    if session_key and not workspace and not agent_id:
        agent_id = session_keys.split(session_key)[0] or None
    settings = load_settings(config_dir, state_dir=state_dir)
    path = None if workspace is None else os.fspath(workspace)
    return Library(settings, existing_workspace(settings, path, agent_id), Identity.of(session_key, sender))
