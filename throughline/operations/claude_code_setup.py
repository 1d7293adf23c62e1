"""Put Throughline's hooks and MCP server into Claude Code's settings, or take them out again."""

import json
import os
import shlex
import sys
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import NamedTuple

from throughline.config import RUN_MODULE, Settings, absolute, claude_code_dir
from throughline.errors import UsageError
from throughline.files import read_bytes, write_whole
from throughline.model import Json
from throughline.operations.setup import Step, backup_name
from throughline.operations.workspaces import agent_to_share, workspace_for
from throughline.sources.installation import state_dir_of
from throughline.sources.loose import items, section
from throughline.their_files import write_theirs

EVENTS = ("SessionStart", "UserPromptSubmit", "PreCompact", "Stop", "SessionEnd")
_SERVER = "throughline"
_OUR_HOOK = " ".join([*RUN_MODULE, "hook "])
_SWITCH = "autoMemoryEnabled"
_WAS = f" # {_SWITCH} was "  # ends the command of the hook that replaces auto memory, so that undoing can restore it
_TIMEOUT_SECONDS = 10

Edit = Callable[[Json], None]


class Connection(NamedTuple):
    steps: list[Step]
    to_backfill: dict[str, str | None]  # an agent whose memory is new, with its workspace if that was named


def connect(settings: Settings, path: str | None, agent: str | None, *, replace_auto_memory: bool) -> Connection:
    agent, state_dir = agent_to_share(settings, path, agent), state_dir_of(settings.state_dir)
    workspace = workspace_for(settings, path, agent, state_dir, create=False)
    steps = []
    if not workspace.exists:
        create = partial(workspace_for, settings, path, agent, state_dir, create=True)
        steps.append(Step(f"start the memory of agent {agent} in {workspace.path}", create))
    if not os.path.isdir(folder := settings.config_dir):
        steps.append(Step(f"create {folder}", partial(os.makedirs, folder, 0o700, exist_ok=True)))
    steps += _register(workspace.path, settings.config_dir, replace_auto_memory)
    return Connection(steps, {agent: path} if not workspace.exists and os.path.isdir(state_dir) else {})


def disconnect() -> list[Step]:
    return [
        *_steps(_settings_path(), "take Throughline's hooks out of", partial(_set_hooks, None, False)),
        *_steps(_servers_path(), f"take the MCP server {_SERVER} out of", partial(_set_server, None)),
    ]


def _register(workspace: str, config_dir: str, replace_auto_memory: bool) -> list[Step]:
    """Claude Code has a PATH and a working folder of its own, so nothing is left to them."""
    places = ["-w", workspace, "--config-dir", config_dir]
    # Exit code 2, which Python and click both use, would reject the user's prompt.
    command = f"{shlex.join([sys.executable, *RUN_MODULE, 'hook', *places])} || exit 1"
    server = {"type": "stdio", "command": sys.executable, "args": [*RUN_MODULE, "mcp", *places]}
    hooks = f"set hooks for {', '.join(EVENTS)}" + " and PreToolUse, and turn auto memory off," * replace_auto_memory
    return [
        *_steps(_settings_path(), f"{hooks} in", partial(_set_hooks, command, replace_auto_memory)),
        *_steps(_servers_path(), f"register the MCP server {_SERVER} in", partial(_set_server, server)),
    ]


def _settings_path() -> str:
    return os.path.join(claude_code_dir(), "settings.json")


def _servers_path() -> str:
    return absolute(os.path.join(os.environ.get("CLAUDE_CONFIG_DIR") or "~", ".claude.json"))


def _set_hooks(command: str | None, replace_auto_memory: bool, settings: Json) -> None:
    hooks = settings.get("hooks", {})
    removed = [text for event in list(hooks) for text in _take_ours(hooks, event)]
    for was in (text.partition(_WAS)[2] for text in removed):
        if was == "unset" and settings.get(_SWITCH) is False:
            del settings[_SWITCH]
        elif was == "true":
            settings[_SWITCH] = True
    for event in EVENTS if command else ():
        hooks.setdefault(event, []).append({"hooks": [_hook(command)]})
    if replace_auto_memory:
        was = "unset" if _SWITCH not in settings else "true" if settings[_SWITCH] else "false"
        guard = {"matcher": "Write|Edit|MultiEdit", "hooks": [_hook(f"{command}{_WAS}{was}")]}
        hooks.setdefault("PreToolUse", []).append(guard)
        settings[_SWITCH] = False
    if hooks:
        settings["hooks"] = hooks
    elif removed:
        del settings["hooks"]


def _hook(command: str | None) -> Json:
    return {"type": "command", "command": command, "timeout": _TIMEOUT_SECONDS}


def _take_ours(hooks: Json, event: str) -> list[str]:
    """Remove our hooks of an event, with any group that they leave empty, and return their commands."""
    taken = []
    for group in list(hooks[event]):
        for hook in [
            one for one in items(section(group).get("hooks")) if _OUR_HOOK in str(section(one).get("command"))
        ]:
            taken.append(hook["command"])
            group["hooks"].remove(hook)
            if not group["hooks"]:
                hooks[event].remove(group)
    if taken and not hooks[event]:
        del hooks[event]
    return taken


def _set_server(server: Json | None, config: Json) -> None:
    present = section(config, "mcpServers", _SERVER)
    ours = items(present.get("args"))[: len(RUN_MODULE) + 1] == [*RUN_MODULE, "mcp"]
    if server and present and not ours:
        raise UsageError(f"Claude Code has another MCP server named {_SERVER}: run `claude mcp remove {_SERVER}` first")
    if server:
        config.setdefault("mcpServers", {})[_SERVER] = present | server
    elif ours:
        del config["mcpServers"][_SERVER]
        if not config["mcpServers"]:
            del config["mcpServers"]


def _steps(path: str, action: str, edit: Edit) -> list[Step]:
    edit(wanted := deepcopy(found := _read(path)))
    if wanted == found:
        return []
    backup = backup_name(path)
    saving = Step(f"back {path} up to {backup}", lambda: write_whole(backup, read_bytes(path)))
    return [saving] * os.path.exists(path) + [Step(f"{action} {path}", partial(_rewrite, path, edit))]


def _read(path: str) -> Json:
    """The standard library's JSON, as orjson would round a very large number in someone else's setting."""
    try:
        content = json.loads(read_bytes(path).strip() or b"{}") if os.path.exists(path) else {}
    except (ValueError, RecursionError):  # the message can quote a token
        raise UsageError(f"{path} is not valid JSON: correct it, and run setup again") from None
    tables = [content, *(section(content).get(name, {}) for name in ("hooks", "mcpServers"))]
    if {*map(type, tables)} != {dict} or {*map(type, section(content, "hooks").values())} - {list}:
        raise UsageError(f"{path} is not in the shape that Claude Code reads: correct it, and run setup again")
    return section(content)


def _rewrite(path: str, edit: Edit) -> None:
    """Read it again, as Claude Code may have written it since the plan was made."""
    edit(content := _read(path))
    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
    # A lone surrogate is written as the escape that it came from.
    write_theirs(path, f"{json.dumps(content, indent=2, ensure_ascii=False)}\n".encode(errors="backslashreplace"))
