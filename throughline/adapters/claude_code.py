"""Claude Code's hooks: one event in, and at most one answer out."""

import os
import re
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import orjson

from throughline.adapters.launcher import started_by_openclaw
from throughline.config import Settings, absolute, claude_code_dir
from throughline.errors import SourceError, UsageError
from throughline.files import read_bytes
from throughline.model import Json
from throughline.sources.entries import decode_leniently
from throughline.sources.loose import section

if TYPE_CHECKING:
    from throughline.operations.guests import Guest

_LONGEST_CONTEXT = 10_000  # Claude Code moves anything longer to a file
_PATIENCE = 1.0  # seconds, for the last reply to reach the transcript
_REDIRECT = (
    "Auto memory is replaced by Throughline here, so nothing was written. "
    "Store each fact with the tool mcp__throughline__memory_store instead."
)


def answer(raw: bytes, settings: Settings, workspace: str, warn: Callable[[str], None]) -> Json | None:
    """Where OpenClaw runs Claude Code, the reader may be anyone, and the plugin serves and captures the turn."""
    if started_by_openclaw():
        return None
    event = _event(raw)
    name, project = event["hook_event_name"], str(event.get("cwd") or ".")
    output: Json = {}
    if name == "PreToolUse":
        if _is_auto_memory(os.path.join(project, str(section(event, "tool_input").get("file_path") or ""))):
            output = {"permissionDecision": "deny", "permissionDecisionReason": _REDIRECT}
    elif name in ("SessionStart", "UserPromptSubmit"):
        settings = settings._replace(context_budget=min(settings.context_budget, _LONGEST_CONTEXT))
        afresh = name == "SessionStart" and event.get("source") != "resume"
        guest = _guest(event, settings, workspace)
        if text := guest.context(str(event.get("prompt") or ""), project, warn, afresh=afresh):
            output = {"additionalContext": text}
    elif name in ("Stop", "PreCompact", "SessionEnd"):
        _capture(_guest(event, settings, workspace), event)
    return {"hookSpecificOutput": {"hookEventName": name, **output}} if output else None


def _event(raw: bytes) -> Json:
    try:
        event = section(decode_leniently(raw))
    except ValueError:
        event = {}
    if not all(type(event.get(name)) is str for name in ("hook_event_name", "session_id")):
        raise UsageError("standard input is no hook event: leave this command for Claude Code to run")
    return event


def _guest(event: Json, settings: Settings, workspace: str) -> "Guest":
    from throughline.operations.guests import Guest
    from throughline.sources.claude_code import session_key
    from throughline.workspace import Workspace

    if not (found := Workspace(workspace, settings)).exists:
        raise UsageError(f"{found.path} is no Throughline workspace: run `throughline setup --host claude-code`")
    return Guest(settings, found, "claude-code", event["session_id"], session_key(event["session_id"]))


def _capture(guest: "Guest", event: Json) -> None:
    from throughline.sources.claude_code import ClaudeCodeTranscript

    path, session = absolute(str(event.get("transcript_path"))), event["session_id"]
    if not os.path.isfile(path):  # nothing has been said, or the session is not to be saved
        return
    reply, deadline = str(event.get("last_assistant_message") or "").strip(), time.monotonic() + _PATIENCE
    while (late := reply and not ClaudeCodeTranscript(path, session).ends_with(reply)) and time.monotonic() < deadline:
        time.sleep(0.02)
    guest.capture(ClaudeCodeTranscript(path, session))
    if late:
        raise SourceError(
            f"the last reply is not in {path}: the next hook looks again; if this recurs, upgrade Throughline"
        )


def _is_auto_memory(path: str) -> bool:
    path, home = os.path.realpath(path), claude_code_dir()
    if re.match(rf"{re.escape(os.path.realpath(os.path.join(home, 'projects')))}/[^/]+/memory/", path):
        return True
    try:
        moved = section(orjson.loads(read_bytes(os.path.join(home, "settings.json")))).get("autoMemoryDirectory")
    except (FileNotFoundError, ValueError):
        return False
    return bool(moved) and path.startswith(os.path.realpath(absolute(str(moved))) + os.sep)
