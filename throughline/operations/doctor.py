"""Check an installation, and say for each failure how to mend it. Nothing is changed."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing
from fnmatch import fnmatchcase
from typing import NamedTuple

from throughline import access, times
from throughline.config import Settings
from throughline.control.journal import Journal
from throughline.errors import ThroughlineError
from throughline.host import plugins, wiring
from throughline.model import Json
from throughline.operations import health
from throughline.operations.workspaces import workspace_for
from throughline.pipeline.recordings import limits_of
from throughline.recall.readers import standing_of
from throughline.sources.agent import AgentSource
from throughline.sources.installation import Installation
from throughline.sources.loose import items, section
from throughline.workspace import Workspace

_STALE = times.HOUR
_GROUP_OF_TOOL = {"exec": "group:runtime", "read": "group:fs"}


class Check(NamedTuple):
    name: str
    agent: str | None
    failure: str | None = None  # the cause and the remedy


def examine(settings: Settings, named: dict[str, str | None]) -> Iterator[Check]:
    from throughline.operations.running import choose_agents

    try:
        installation = Installation.find(settings.state_dir)
        agents = choose_agents(installation, named)
    except ThroughlineError as error:
        yield Check("state readable", None, str(error))
        return
    yield from _connection(settings, installation)
    if (journal := Journal.of(settings, installation.state_dir)).mode != "off":
        yield Check("no takeover left unfinished", None, journal.unfinished)
    if recorded := plugins.configured(installation, "record"):
        yield Check(f"recordings of {', '.join(map(str, recorded))} expire", None, _not_expiring(settings))
    for agent, path in agents.items():
        yield from _storage(installation, agent)
        try:
            workspace = workspace_for(settings, path, agent, installation.state_dir, create=False)
            yield Check("workspace writable", agent, _unwritable(workspace))
            yield Check("last run recent", agent, _not_running(workspace))
            yield from _exposure(installation, agent, standing_of(settings, installation, workspace, agent))
        except ThroughlineError as error:
            yield Check("workspace and policy readable", agent, str(error))


def _storage(installation: Installation, agent: str) -> Iterator[Check]:
    try:
        with closing(AgentSource(installation, agent)) as source:
            transcripts, problems, *_ = source.transcripts()
            if transcripts:
                next(max(transcripts, key=lambda transcript: transcript.modified).lines(0), None)
    except ThroughlineError as error:
        problems = [str(error)]
    unknown = [problem for problem in problems if "upgrade Throughline" in problem]
    yield Check("state readable", agent, "; ".join(p for p in problems if p not in unknown) or None)
    yield Check("schema known", agent, "; ".join(unknown) or None)


def _not_expiring(settings: Settings) -> str | None:
    try:
        limits_of(settings)
    except ThroughlineError as error:
        return str(error)
    return None


def _unwritable(workspace: Workspace) -> str | None:
    if not workspace.exists:
        return f"{workspace.path} does not exist yet: run `throughline setup`"
    paths = [workspace.path, *map(workspace.file, os.listdir(workspace.path))]
    closed = next((path for path in paths if os.path.exists(path) and not os.access(path, os.W_OK)), None)
    return closed and f"{closed} is not writable: give it to the user who runs OpenClaw"


def _not_running(workspace: Workspace) -> str | None:
    if not workspace.exists:
        return "nothing has been captured: run `throughline setup`"
    status = health.status_of(workspace, times.now() - _STALE, counts=False)
    if status["state"] == "stale":
        when = status["last_run"] or "never"
        return f"the last run was {when}: start the gateway, or run `throughline setup --schedule`"
    return "; ".join(status["failures"]) or None


def _connection(settings: Settings, installation: Installation) -> Iterator[Check]:
    config = installation.config
    mode = wiring.mode_of(installation)
    if mode is None:
        yield Check(
            "plugin loaded", None, "OpenClaw has neither the plugin nor the MCP servers: run `throughline setup`"
        )
        return
    remedy = f"run `throughline setup{' --mcp' * (mode == 'mcp')}` again"
    if mode == "plugin":
        programs = plugins.bridge_command(installation)[:1]
        yield Check("plugin loaded", None, plugins.why_not_loaded(settings, installation))
    else:
        servers = [section(config, "mcp", "servers", wiring.server_name(a)) for a in installation.agents()]
        programs = [server["command"] for server in servers if "command" in server]
        gaps = [change.name for change in wiring.changes(installation, settings, mode) if change.path[-1] == "deny"]
        yield Check(
            "deny lists complete",
            None,
            f"{', '.join(gaps)} lets an agent use another's memory: {remedy}" if gaps else None,
        )
    # The gateway's PATH need not be ours, so only an absolute path is sure to be found.
    lost = [program for program in programs if not (os.path.isabs(program) and shutil.which(program))]
    yield Check(
        "command found by the gateway",
        None,
        f"{lost[0]} is not the absolute path of a program: {remedy}" if lost else None,
    )


def _exposure(installation: Installation, agent: str, standing: access.Standing) -> Iterator[Check]:
    unowned = "others reach this agent, and nobody is its owner: run `throughline setup --owner CHANNEL:ID`"
    yield Check("owner known", agent, unowned if standing.others_reach and not standing.owner_known else None)
    shared = 'others write to the main session and share its history: set session.dmScope to "per-channel-peer"'
    yield Check("no stranger in the main session", agent, shared if standing.main_is_shared else None)
    tools = _open_tools(installation, agent, standing) if standing.others_reach else []
    exposed = (
        f"others reach this agent, and its {' and '.join(tools)} can open the memory and OpenClaw's transcripts: "
        'add "group:runtime" and "group:fs" to its tools.deny, or set its sandbox.mode to "all"'
    )
    yield Check("no stranger with an open shell", agent, exposed if tools else None)


def _open_tools(installation: Installation, agent: str, standing: access.Standing) -> list[str]:
    sandbox = installation.agent_setting(agent, "sandbox").get("mode")
    if sandbox == "all" or (sandbox == "non-main" and not standing.main_is_shared):
        return []
    shared, own = section(installation.config, "tools"), installation.agent_setting(agent, "tools")
    closed = {
        "exec": (section(shared, "exec") | section(own, "exec")).get("security") == "deny",
        "read": (section(shared, "fs") | section(own, "fs")).get("workspaceOnly") is True,
    }
    return [tool for tool in _GROUP_OF_TOOL if not closed[tool] and _is_offered(tool, shared, own)]


def _is_offered(tool: str, shared: Json, own: Json) -> bool:
    def names(scope: Json, key: str) -> bool:
        return any(
            fnmatchcase(tool, str(entry).lower()) or entry == _GROUP_OF_TOOL[tool] for entry in items(scope.get(key))
        )

    if any(names(scope, "deny") or (scope.get("allow") and not names(scope, "allow")) for scope in (shared, own)):
        return False
    limited = (own.get("profile") or shared.get("profile")) in ("minimal", "messaging")
    return not limited or any(names(scope, "alsoAllow") for scope in (shared, own))
