"""The settings that give OpenClaw's memory slot to Throughline, and the way back from them."""

from typing import Any

import orjson

from throughline.errors import ThroughlineError
from throughline.host.command import OpenClaw
from throughline.host.wiring import Change, Path, value_at
from throughline.model import Json
from throughline.sources.installation import Installation
from throughline.sources.loose import items, section

PLUGIN = "throughline-memory"
NATIVE_PLUGIN = "memory-core"
SLOT: Path = ("plugins", "slots", "memory")
SESSION_HOOK: Path = ("hooks", "internal", "entries", "session-memory")
_ENTRY: Path = ("plugins", "entries", PLUGIN)
_ALLOWED: Path = ("plugins", "allow")
_LOADED: Path = ("plugins", "load", "paths")
# Left on, memory-core would go on dreaming into MEMORY.md beside whoever has the slot.
_SWITCHES: dict[Path, Any] = {
    SLOT: PLUGIN,
    ("plugins", "entries", NATIVE_PLUGIN, "enabled"): False,
    (*SESSION_HOOK, "enabled"): False,
}


def holder(config: Json) -> str:
    return str(value_at(config, SLOT) or NATIVE_PLUGIN)


def can_stop_session_hook(config: Json) -> bool:
    """Where hooks are on and none is named, a first named entry would turn every other hook off."""
    hooks = section(config, "hooks", "internal")
    return bool(hooks.get("entries") or section(hooks, "load").get("extraDirs"))


def saved_from(config: Json) -> Json:
    """Return what `to_restore` needs: each setting's value, and the tables and lists that were not there."""
    parents = {path[:end] for path in (*_SWITCHES, (*_LOADED, "")) for end in range(1, len(path))}
    return {
        "values": {_name(path): None if (value := value_at(config, path)) == PLUGIN else value for path in _SWITCHES},
        "absent": sorted(_name(path) for path in parents if value_at(config, path) is None),
    }


def to_activate(config: Json, plugin_folder: str) -> list[Change]:
    wanted = {
        **_SWITCHES,
        (*_ENTRY, "enabled"): True,
        (*_ENTRY, "hooks", "allowConversationAccess"): True,
        _LOADED: _with(value_at(config, _LOADED), plugin_folder),
    }
    if value_at(config, _ALLOWED):
        wanted[_ALLOWED] = _with(value_at(config, _ALLOWED), PLUGIN)
    if not can_stop_session_hook(config):
        del wanted[*SESSION_HOOK, "enabled"]
    return [Change(path, value) for path, value in wanted.items() if value_at(config, path) != value]


def to_restore(config: Json, plugin_folder: str, saved: Json) -> list[Change]:
    """Only what still has our value goes back. Everything else in the config is the user's."""
    wanted = {path: saved["values"][_name(path)] for path, ours in _SWITCHES.items() if value_at(config, path) == ours}
    wanted[_ENTRY] = None
    for path, ours in ((_LOADED, plugin_folder), (_ALLOWED, PLUGIN)):
        if ours in (entries := items(value_at(config, path))):
            rest = [entry for entry in entries if entry != ours]
            wanted[path] = rest or (None if _name(path) in saved["absent"] else [])
    for name in sorted(saved["absent"], key=len, reverse=True):
        table = value_at(config, path := tuple(name.split(".")))
        if table and isinstance(table, dict) and all(wanted.get((*path, key), True) is None for key in table):
            wanted = {inner: value for inner, value in wanted.items() if inner[: len(path)] != path} | {path: None}
    return [Change(path, value) for path, value in wanted.items() if value_at(config, path) != value]


def as_patch(changes: list[Change]) -> Json:
    patch: Json = {}
    for path, value in changes:
        table = patch
        for part in path[:-1]:
            table = table.setdefault(str(part), {})
        table[str(path[-1])] = value
    return patch


def apply(openclaw: OpenClaw, changes: list[Change]) -> Installation:
    """Write each section in one step, which lets OpenClaw write through to an included file, and read it back."""
    for name, part in as_patch(changes).items():
        openclaw.run("config", "patch", "--stdin", given=orjson.dumps({name: part}).decode())
    now = Installation(openclaw.state_dir, openclaw.config_path)
    if missed := [str(change) for change in changes if value_at(now.config, change.path) != change.value]:
        raise ThroughlineError(f"OpenClaw's config did not take the change: {'; '.join(missed)}; make it by hand")
    return now


def has_extra_paths(installation: Installation) -> bool:
    config, agents = installation.config, installation.agents()
    searches = [section(config, "memory", "search"), *(installation.agent_setting(a, "memorySearch") for a in agents)]
    searches += [section(installation.agent_setting(agent, "memory"), "search") for agent in agents]
    return any(search.get("extraPaths") for search in searches)


def _with(entries: Any, entry: str) -> list[str]:
    return items(entries) + [entry] * (entry not in items(entries))


def _name(path: Path) -> str:
    return ".".join(map(str, path))
