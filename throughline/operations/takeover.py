"""Choose the installation and the workspaces that a control command means."""

from contextlib import suppress

from throughline.config import Settings
from throughline.control.journal import Journal
from throughline.control.plane import Plane
from throughline.control.shadow import Shadow
from throughline.errors import ThroughlineError
from throughline.operations.running import choose_agents
from throughline.operations.workspaces import several_agents, workspace_for
from throughline.sources.installation import Installation
from throughline.workspace import Workspace


def plane_for(settings: Settings, path: str | None, agent: str | None, program: str | None) -> Plane:
    """A workspace knows its installation, so -w alone is enough."""
    named = Workspace(path, settings) if path else None
    recorded = Installation.recorded_in(named) if named and not settings.state_dir else None
    installation = recorded or Installation.find(settings.state_dir)
    choose_agents(installation, {agent: path} if agent else {})
    journal = Journal.of(settings, installation.state_dir)
    if named and (shadow := Shadow.of(named)):
        with suppress(ThroughlineError):  # installing again mends that
            journal = shadow.journal()
    return Plane(settings, installation, journal, program)


def workspaces_of(plane: Plane, path: str | None = None, agent: str | None = None, *, create: bool) -> list[Workspace]:
    """Return the one that is named, or else every agent's."""
    installation, known = plane.installation, plane.installation.agents()
    if path and not agent:
        agent = Workspace(path).manifest.get("agent") or (known[0] if len(known) == 1 else None)
        if not agent:
            raise several_agents(known)
    agents = choose_agents(installation, {agent: path} if agent else {})
    found = (
        workspace_for(
            plane.settings, named or plane.journal.agents.get(one), one, installation.state_dir, create=create
        )
        for one, named in agents.items()
    )
    return [workspace for workspace in found if workspace.exists]
