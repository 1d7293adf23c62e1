"""What a long-lived process does: catch up before each answer, keep stores open, and consolidate once a day."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping

from throughline import times
from throughline.config import RUN_MODULE, Settings
from throughline.errors import ThroughlineError
from throughline.model import Identity
from throughline.operations.running import choose_agents, run_agents
from throughline.operations.workspaces import workspace_for
from throughline.pipeline.capture import Plan
from throughline.pipeline.reports import AgentReport, SessionReport
from throughline.recall.library import Library
from throughline.recall.shelf import OpenStores
from throughline.sources.installation import Installation, agent_id, state_dir_of
from throughline.workspace import Workspace

Report = SessionReport | AgentReport


class Resident:
    def __init__(self, settings: Settings, named: Mapping[str, str | None], tell: Callable[[Report], None]) -> None:
        """`named` holds the agents to serve, with their workspaces. Without any, it serves all, new ones included."""
        self.settings, self._named, self._tell = settings, named, tell
        self._stores = OpenStores()
        self._consolidating: subprocess.Popen[bytes] | None = None
        self._tried: dict[str, int] = {}

    def library(self, agent: str, identity: Identity | None) -> Library:
        """It stays valid until the next call, and needs no closing."""
        self.catch_up(agent)
        if not (workspace := self.workspace(agent)).exists:
            raise ThroughlineError(f"agent {agent} has no memory yet: run `throughline doctor`")
        return Library(self.settings, workspace, identity, self._stores)

    def workspace(self, agent: str) -> Workspace:
        agent, state_dir = agent_id(agent), state_dir_of(self.settings.state_dir)
        return workspace_for(self.settings, self._named.get(agent), agent, state_dir, create=False)

    def catch_up(self, agent: str | None = None) -> list[str]:
        """Capture and drain one agent or all, and return those. A failure is only told: what is stored still serves."""
        settings = self.settings
        try:
            installation = Installation.find(settings.state_dir)
            named = {agent: self._named.get(agent_id(agent))} if agent else self._named
            agents = choose_agents(installation, named)
            plan = Plan.before_answer(settings)
            # No turn waits for a tick, and a tick keeps no store open.
            plan = plan._replace(mirror=True) if agent is None else plan._replace(lender=self._stores.store)
        except ThroughlineError as error:
            report = AgentReport(agent or "throughline")
            report.fail(str(error), error.exit_code)
            self._tell(report)
            return []
        run_agents(installation, agents, plan, self._tell)
        return list(agents)

    def tick(self) -> list[Workspace]:
        workspaces = []
        for agent in self.catch_up():
            try:
                workspaces.append(self.workspace(agent))
            except ThroughlineError:
                continue  # the catch-up has told of it
        workspaces = [workspace for workspace in workspaces if workspace.exists]
        self.consolidate_if_due(workspaces)
        return workspaces

    def consolidate_if_due(self, workspaces: list[Workspace]) -> None:
        """In a process of its own, one agent at a time, so that no turn waits for it."""
        if self._consolidating and self._consolidating.poll() is None:
            return
        now = times.now()
        for workspace in workspaces:
            last = max(workspace.manifest.get("consolidated_at", 0), self._tried.get(workspace.path, 0))
            if abs(now - last) >= times.DAY:
                self._tried[workspace.path] = now
                command = [sys.executable, *RUN_MODULE, "consolidate", "--quiet", "-w", workspace.path]
                if os.path.isdir(self.settings.config_dir):
                    command += ["--config-dir", self.settings.config_dir]
                self._consolidating = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
                return

    def close(self) -> None:
        self._stores.close()
        if self._consolidating:
            self._consolidating.terminate()  # its transaction rolls back, and the next day's does the work
            self._consolidating.wait()
