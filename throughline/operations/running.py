"""A run over an installation's agents: capture each, then drain it. One agent's failure never stops the next."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import NamedTuple

from throughline.errors import Busy, ThroughlineError, UsageError, explained
from throughline.operations.health import record_run
from throughline.operations.workspaces import workspace_for
from throughline.pipeline.capture import AgentCapture, Plan
from throughline.pipeline.consolidate import drain
from throughline.pipeline.reports import AgentReport, SessionReport
from throughline.sources.installation import Installation, agent_id
from throughline.workspace import Workspace

Tell = Callable[[SessionReport | AgentReport], None]
_CORES = os.cpu_count() or 1
_WORKERS = 2  # a backfill runs beside the gateway, and each worker takes about 30 MB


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
    jobs = [partial(_run_agent, installation, agent, path, plan) for agent, path in agents.items()]
    if plan.backfill and _CORES > 1:
        _run_in_children(jobs, plan, tell)
    else:
        for job in jobs:
            job(lambda event: None if isinstance(event, _Batch) else tell(event))


class _Batch(NamedTuple):
    """Memories have reached an inbox, and their capture goes on."""

    agent: str
    workspace: str


_Send = Callable[[SessionReport | AgentReport | _Batch], None]


def _run_in_children(jobs: Sequence[Callable[[_Send], None]], plan: Plan, tell: Tell) -> None:
    """Whenever a core is free, this process drains while its children capture, and leaves them little to drain."""
    from throughline.operations.parallel import side_by_side

    import_module("throughline.pipeline.reading")  # once, rather than in each child
    stored: Counter[str] = Counter()
    helps, unfinished = plan.drain, len(jobs)
    for event in side_by_side(jobs, _WORKERS):
        if isinstance(event, AgentReport):
            event.stored += stored[event.agent]
            unfinished -= 1
        if not isinstance(event, _Batch):
            tell(event)
        elif helps and min(unfinished, _WORKERS) < _CORES:
            try:
                stored[event.agent] += drain(Workspace(event.workspace, plan.settings), plan.settings, wait=False)
            except (ThroughlineError, OSError) as error:  # the agent's own drain tries again, and reports
                helps = isinstance(error, Busy)


def _run_agent(installation: Installation, agent: str, path: str | None, plan: Plan, send: _Send) -> None:
    report = AgentReport(agent)
    workspace: Workspace | None = None
    with _reported(report):
        workspace = workspace_for(plan.settings, path, agent, installation.state_dir, create=not plan.dry_run)
        AgentCapture(installation, workspace, plan, report, send, partial(send, _Batch(agent, workspace.path))).run()
    if workspace and not plan.dry_run and not report.notices:
        with _reported(report):
            report.stored = drain(workspace, plan.settings, wait=plan.patient, lender=plan.lender) if plan.drain else 0
        if plan.drain and plan.mirror:
            with _reported(report):
                _follow_native_files(workspace, report)
        with _reported(report):
            record_run(workspace, report)
    send(report)


def _follow_native_files(workspace: Workspace, report: AgentReport) -> None:
    if os.path.isdir(workspace.file("control")):  # spares every other run the control plane's imports
        from throughline.control.plane import sync_if_free

        for problem in sync_if_free(workspace).problems:
            report.fail(problem)


@contextmanager
def _reported(report: AgentReport) -> Iterator[None]:
    try:
        yield
    except Busy as error:
        report.notices.append(str(error))
    except BrokenPipeError:
        raise
    except (ThroughlineError, OSError) as error:
        failure = explained(error)
        report.fail(str(failure), failure.exit_code)
