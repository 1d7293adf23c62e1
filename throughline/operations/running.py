"""A run over an installation's agents: capture each, then drain it. One agent's failure never stops the next."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from throughline.errors import Busy, ThroughlineError, UsageError, from_os_error
from throughline.operations.health import record_run
from throughline.operations.workspaces import workspace_for
from throughline.pipeline.capture import AgentCapture, Plan
from throughline.pipeline.consolidate import drain
from throughline.pipeline.reports import AgentReport, SessionReport
from throughline.sources.installation import Installation, agent_id
from throughline.workspace import Workspace

Tell = Callable[[SessionReport | AgentReport], None]
_WORKERS = 2  # a backfill runs beside the gateway, and each worker takes about 25 MB


def choose_agents(installation: Installation, named: Mapping[str, str | None]) -> dict[str, str | None]:
    """Return each agent to capture, with its workspace if one was named."""
    known = installation.agents()
    if not known:
        raise UsageError(
            f"{installation.state_dir} has no agents, no openclaw.json and no transcripts: "
            "point --state-dir at OpenClaw's state directory, usually ~/.openclaw"
        )
    chosen = {agent_id(agent): path for agent, path in named.items()}
    for agent in chosen:
        if agent not in known and not installation.is_bare_folder():
            raise UsageError(f"there is no agent {agent} in {installation.state_dir}: choose from {', '.join(known)}")
    return chosen or dict.fromkeys(known)


def run_agents(installation: Installation, agents: Mapping[str, str | None], plan: Plan, tell: Tell) -> None:
    """Tell each session's report as it is made, and then its agent's."""
    jobs = [partial(_capture, installation, agent, path, plan) for agent, path in agents.items()]
    if plan.backfill and (os.cpu_count() or 1) > 1:
        from throughline.operations.parallel import side_by_side

        # This process fills the stores while its children capture.
        receiver = _Receiver(plan, tell, drains_early=plan.drain)
        for event in side_by_side(jobs, _WORKERS):
            receiver.take(event)
    else:
        for job in jobs:
            job(_Receiver(plan, tell, drains_early=False).take)


class _Batch(NamedTuple):
    workspace: str


class _Captured(NamedTuple):
    workspace: str | None
    report: AgentReport


_Event = SessionReport | _Batch | _Captured


def _capture(
    installation: Installation, agent: str, path: str | None, plan: Plan, send: Callable[[_Event], None]
) -> None:
    report, folder = AgentReport(agent), None
    with _reported(report):
        workspace = workspace_for(plan.settings, path, agent, installation.state_dir, create=not plan.dry_run)
        folder = workspace.path
        AgentCapture(installation, workspace, plan, report, send, partial(send, _Batch(folder))).run()
    send(_Captured(folder, report))


class _Receiver:
    """Drains what is captured, and passes the reports on."""

    def __init__(self, plan: Plan, tell: Tell, *, drains_early: bool) -> None:
        self._plan, self._tell, self._drains_early = plan, tell, drains_early
        self._stored: Counter[str] = Counter()

    def take(self, event: _Event) -> None:
        if isinstance(event, SessionReport):
            self._tell(event)
        elif isinstance(event, _Captured):
            self._finish(*event)
        elif self._drains_early:
            try:
                self._drain(Workspace(event.workspace, self._plan.settings), wait=False)
            except (ThroughlineError, OSError):  # the agent's last drain tries again, and reports
                self._drains_early = False

    def _finish(self, folder: str | None, report: AgentReport) -> None:
        plan = self._plan
        if folder and not plan.dry_run and not report.notices:
            with _reported(report):
                workspace = Workspace(folder, plan.settings)
                with _reported(report):
                    if plan.drain:
                        self._drain(workspace, wait=plan.patient)
                with _reported(report):
                    if plan.drain and plan.mirror:
                        _follow_native_files(workspace, report)
                report.stored = self._stored[folder]
                record_run(workspace, report)
        self._tell(report)

    def _drain(self, workspace: Workspace, *, wait: bool) -> None:
        self._stored[workspace.path] += drain(workspace, self._plan.settings, wait=wait)


def _follow_native_files(workspace: Workspace, report: AgentReport) -> None:
    """A control command that is under way or unfinished has them to itself."""
    if not os.path.isdir(workspace.file("control")):  # spares every other run the control plane's imports
        return
    from throughline.control.plane import sync
    from throughline.control.shadow import Shadow

    with suppress(Busy):
        if (shadow := Shadow.of(workspace)) and not shadow.journal().unfinished:
            for problem in sync(shadow, wait=False)[0].problems:
                report.fail(problem)


@contextmanager
def _reported(report: AgentReport) -> Iterator[None]:
    try:
        yield
    except Busy as error:
        report.notices.append(str(error))
    except ThroughlineError as error:
        report.fail(str(error), error.exit_code)
    except BrokenPipeError:
        raise
    except OSError as error:
        report.fail(str(from_os_error(error)))
