"""The entries of OpenClaw's config that connect it to Throughline, in either release's shape."""

import os
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson
from xxhash import xxh32_hexdigest

from throughline.config import RUN_MODULE, Settings
from throughline.model import Json
from throughline.sources.installation import Installation, agent_id
from throughline.sources.loose import items, section

PLUGIN = "throughline"
_SERVER_PREFIX = "throughline-"
_LONGEST_SERVER_NAME = 30  # OpenClaw shortens a longer one, and a deny list would then miss it

Path = tuple[str | int, ...]


class Change(NamedTuple):
    path: Path
    value: Any  # None removes the entry

    @property
    def name(self) -> str:
        return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.path)[1:]

    def __str__(self) -> str:
        return f"remove {self.name}" if self.value is None else f"set {self.name} = {orjson.dumps(self.value).decode()}"


def changes(installation: Installation, settings: Settings, mode: str | None) -> list[Change]:
    """Return what brings the config to a mode: "plugin", "mcp", or None for no trace of either."""
    config = installation.config
    servers = {server_name(agent): agent for agent in configured_agents(installation) or ["main"] if mode == "mcp"}
    ours = our_servers(installation)
    wanted: dict[Path, Any] = {("mcp", "servers", name): None for name in ours}
    for name, agent in servers.items():
        program, *arguments = _command(installation, settings, "mcp", "--agent-id", agent, "--reader", "unknown")
        wanted["mcp", "servers", name] = {"command": program, "args": arguments, "requestTimeoutMs": 20_000}
    entry: Path = ("plugins", "entries", PLUGIN)
    if mode == "plugin":
        wanted[*entry, "enabled"] = wanted[*entry, "hooks", "allowConversationAccess"] = True
        wanted[*entry, "config", "command"] = _command(installation, settings, "bridge")
    else:
        wanted[entry] = None
    allowed = items(section(config, "plugins").get("allow"))
    if (others := _without(allowed, [PLUGIN])) and (PLUGIN in allowed) != (mode == "plugin"):
        wanted["plugins", "allow"] = others + [PLUGIN] * (mode == "plugin")

    scopes: list[tuple[Path, str | None]] = [
        ((), None),
        *((path, agent) for agent, path in configured_agents(installation).items()),
    ]
    globs = [f"{name}__*" for name in (*ours, *map(server_name, installation.agents()))]
    for scope, agent_name in scopes:
        own = [f"{name}__*" for name, served in servers.items() if agent_name in (None, served)]
        denied = [f"{name}__*" for name, served in servers.items() if agent_name not in (None, served)]
        wanted.update(_tool_lists(config, (*scope, "tools"), [PLUGIN] if mode == "plugin" else own, denied, globs))
    return _pruned(config, [Change(path, value) for path, value in wanted.items() if value != value_at(config, path)])


def configured_agents(installation: Installation) -> dict[str, Path]:
    agents = section(installation.config, "agents")
    listed = enumerate(map(section, items(agents.get("list"))))
    found: dict[str, Path] = {agent_id(str(entry.get("id"))): ("agents", "list", place) for place, entry in listed}
    return found | {agent_id(name): ("agents", "entries", name) for name in section(agents, "entries")}


def mode_of(installation: Installation) -> str | None:
    if section(installation.config, "plugins", "entries", PLUGIN):
        return "plugin"
    return "mcp" if our_servers(installation) else None


def our_servers(installation: Installation) -> list[str]:
    """Those named after an agent, or left from one that has gone. The user's own may have a similar name."""
    names = set(map(server_name, installation.agents()))
    return [
        name
        for name, server in section(installation.config, "mcp", "servers").items()
        if name in names
        or (name.startswith(_SERVER_PREFIX) and items(section(server).get("args"))[:4] == [*RUN_MODULE, "mcp"])
    ]


def bulk_of(installation: Installation, mode: str | None) -> list[Change]:
    """Return the long entries that a mode does away with.

    OpenClaw refuses a write that halves its config, so these are removed first, one by one.
    """
    paths: list[Path] = [("mcp", "servers", name, "args") for name in our_servers(installation) if mode != "mcp"]
    paths += [("plugins", "entries", PLUGIN, "config")] * (mode != "plugin")
    return [Change(path, None) for path in paths if value_at(installation.config, path) is not None]


def server_name(agent: str) -> str:
    name = _SERVER_PREFIX + agent.replace("__", "_-")
    return (
        name
        if len(name) <= _LONGEST_SERVER_NAME
        else name[: _LONGEST_SERVER_NAME - 8] + xxh32_hexdigest(agent.encode())
    )


def bridge_lock(settings: Settings, state_dir: str) -> str:
    """Held by the plugin's child for as long as it runs."""
    return os.path.join(settings.home, f".bridge-{xxh32_hexdigest(os.fsencode(state_dir))}.lock")


def value_at(config: Any, path: Path) -> Any:
    for part in path:
        config = items(config)[part] if isinstance(part, int) else section(config).get(part)
    return config


def _command(installation: Installation, settings: Settings, *arguments: str) -> list[str]:
    """The gateway has a PATH, an environment and a working folder of its own, so nothing is left to them."""
    places = ["--state-dir", installation.state_dir, "--home", settings.home, "--config-dir", settings.config_dir]
    return [sys.executable, *RUN_MODULE, *arguments, *places]


def _tool_lists(
    config: Json, scope: Path, needed: list[str], denied: list[str], globs: list[str]
) -> Iterator[tuple[Path, Any]]:
    """A limited profile or an allow list would hide our tools. OpenClaw refuses `allow` and `alsoAllow` together."""
    tools = section(value_at(config, scope))
    profile = tools.get("profile") or ("alsoAllow" in tools and section(config, "tools").get("profile"))
    if allowed := _without(tools.get("allow"), [PLUGIN, *globs]):
        yield (*scope, "allow"), allowed + needed
    else:
        also = _without(tools.get("alsoAllow"), [PLUGIN, *globs]) + (needed if profile and profile != "full" else [])
        yield (*scope, "alsoAllow"), also or _empty_as_found(tools.get("alsoAllow"))
    yield (*scope, "deny"), _without(tools.get("deny"), globs) + denied or _empty_as_found(tools.get("deny"))


def _empty_as_found(found: Any) -> list[str] | None:
    return [] if found == [] else None


def _without(entries: Any, ours: list[str]) -> list[str]:
    return [entry for entry in items(entries) if entry not in ours]


def _pruned(config: Json, found: list[Change]) -> list[Change]:
    """Remove a table along with its last entries, so that undoing leaves the config as it was."""
    removed = {change.path for change in found if change.value is None}
    for parent in {path[:-1] for path in removed}:
        inside = [change for change in found if change.path[: len(parent)] == parent]
        emptied = {(*parent, key) for key in section(value_at(config, parent))} <= removed
        ours = parent[-1:] == ("tools",) or parent[:1] in (("mcp",), ("plugins",))
        if ours and emptied and all(change.value is None for change in inside):
            return _pruned(config, [*(change for change in found if change not in inside), Change(parent, None)])
    return found
