"""Choose the workspace that a command line means."""

import os

from throughline.config import Settings, usual_home
from throughline.errors import UsageError
from throughline.workspace import Workspace, check_outlives_container, default_workspace, shared_key, workspaces_in


def existing_workspaces(settings: Settings, path: str | None, agent: str | None) -> list[Workspace]:
    """Return the workspace that is named, or else each agent's default one. There is at least one."""
    if agent is not None:
        from throughline.sources.installation import agent_id

        agent = agent_id(agent)
    if path is not None:
        found = [Workspace(path, settings)]
        if not found[0].exists:
            raise UsageError(f"{found[0].path} is no Throughline workspace: correct -w, or capture into it first")
    else:
        known = workspaces_in(settings.home, settings)
        found = [workspace for workspace in known if agent in (None, workspace.agent)]
        if not known:
            raise UsageError(
                f"there is no memory in {settings.home} yet: run `throughline setup` or `backfill`, or give -w"
            )
        if not found:
            names = ", ".join(sorted({workspace.agent for workspace in known}))
            raise UsageError(f"there is no memory of agent {agent} in {settings.home}: choose from {names}")
    for workspace in found:
        workspace.check(agent, settings.store)
    return found


def existing_workspace(settings: Settings, path: str | None, agent: str | None) -> Workspace:
    found = existing_workspaces(settings, path, agent)
    if len(found) > 1 or (path is None and settings.state_dir):
        from throughline.sources.installation import state_dir_of

        state_dir = state_dir_of(settings.state_dir)
        ours = [workspace for workspace in found if workspace.manifest.get("state_dir") == state_dir]
        if not ours and settings.state_dir:
            raise UsageError(
                f"nothing has been captured from {state_dir} into {settings.home}: run a backfill, or give -w"
            )
        found = ours or found
    if len(found) > 1:
        if len(agents := sorted({workspace.agent for workspace in found})) == len(found):
            raise several_agents(agents)
        raise UsageError(f"there are several installations: choose with -w ({', '.join(w.path for w in found)})")
    return found[0]


def workspace_for(settings: Settings, path: str | None, agent: str, state_dir: str, *, create: bool) -> Workspace:
    """Return the workspace to capture an agent into."""
    workspace = Workspace(path, settings) if path else default_workspace(settings, agent, state_dir)
    if workspace.exists:
        workspace.check(agent, settings.store)
        workspace.check_key()
    elif create:
        if not path and settings.home == usual_home():
            check_outlives_container(workspace.path, state_dir)
        workspace.create(agent, settings.store, shared_key(settings))
    return workspace


def ensure_workspace(settings: Settings, path: str | None, agent: str | None) -> None:
    """Let a note be stored before the first capture, if the agent is named with a folder or known to OpenClaw."""
    from throughline.sources.installation import Installation, agent_id, state_dir_of

    state_dir = state_dir_of(settings.state_dir)
    if path:
        if agent:
            workspace_for(settings, path, agent_id(agent), state_dir, create=True)
    elif os.path.isdir(state_dir) and not any(agent in (None, found.agent) for found in workspaces_in(settings.home)):
        known = [name for name in Installation.find(state_dir).agents() if agent is None or name == agent_id(agent)]
        if len(known) == 1:
            workspace_for(settings, None, known[0], state_dir, create=True)


def agent_to_share(settings: Settings, path: str | None, agent: str | None) -> str:
    """Return the agent whose memory another host is to use. Without OpenClaw it may be a new one."""
    from throughline.sources.installation import Installation, agent_id, state_dir_of

    if path and (named := Workspace(path)).exists:
        return agent_id(agent) if agent else named.agent
    in_openclaw = bool(settings.state_dir) or os.path.isdir(state_dir_of(""))
    if in_openclaw:
        known = Installation.find(settings.state_dir).agents()
    else:
        known = sorted({found.agent for found in workspaces_in(settings.home)})
    if not agent and len(known) > 1:
        raise several_agents(known)
    if agent and in_openclaw and known and agent_id(agent) not in known:
        raise UsageError(f"OpenClaw has no agent {agent}: choose from {', '.join(known)}")
    return agent_id(agent) if agent else next(iter(known), "main")


def with_recorded_state(settings: Settings, workspace: Workspace) -> Settings:
    """A workspace knows its installation, so -w alone is enough."""
    return settings._replace(state_dir=settings.state_dir or workspace.manifest.get("state_dir", ""))


def several_agents(agents: list[str]) -> UsageError:
    return UsageError(f"there are several agents: choose one with --agent-id ({', '.join(agents)})")
