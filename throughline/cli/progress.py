"""Print what a capture reports, and end with its exit code."""

import sys
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from typing import Any

import click

from throughline.cli.output import say, say_json, say_memory, warn
from throughline.config import Settings
from throughline.model import Json
from throughline.pipeline.reports import AgentReport, SessionReport
from throughline.sources.agent import count_transcripts
from throughline.sources.installation import Installation


class Progress(ExitStack):
    def __init__(self, *, dry_run: bool = False, as_json: bool = False, quiet: bool = False) -> None:
        super().__init__()
        self._dry_run, self._as_json, self._quiet = dry_run, as_json, quiet
        self._sessions: list[Json] = []
        self._agents: list[AgentReport] = []
        self._told: set[str] = set()
        self._bar: Any = None
        self._unread: dict[str, int] = {}

    def expect(self, installation: Installation, agents: Iterable[str]) -> None:
        """On a terminal, show a bar with an estimate in place of a line for each session."""
        if sys.stderr.isatty():
            self._unread = {agent: count_transcripts(installation, agent) for agent in agents}
            bar = click.progressbar(length=sum(self._unread.values()), label="sessions", show_pos=True, file=sys.stderr)
            self._bar = self.enter_context(bar)

    def tell(self, report: SessionReport | AgentReport) -> None:
        if isinstance(report, SessionReport):
            self._session(report)
        else:
            self._agent(report)
        if self._bar:
            unread = self._unread[report.agent]
            steps = min(1, unread) if isinstance(report, SessionReport) else unread
            self._unread[report.agent] -= steps
            self._bar.update(steps)

    @property
    def exit_code(self) -> int:
        return max((max(report.exit_code, bool(report.failed)) for report in self._agents), default=0)

    def _session(self, report: SessionReport) -> None:
        if report.failure and report.failure not in self._told:  # one damaged index fails many sessions
            self._told.add(report.failure)
            warn(f"[{report.agent}] error: {report.failure}")
        if report.warning and not self._quiet:
            warn(f"[{report.agent}] warning: {report.warning}")
        name = f"[{report.agent}] {report.session[:8]}"
        if self._as_json:
            self._sessions.append(report.to_json() | (_explanation(report) if self._dry_run else {}))
        elif self._quiet or (self._bar and sys.stdout.isatty()):
            return
        elif report.captured:
            verb = "would be captured" if self._dry_run else "captured"
            say(f"{name} {verb} ({report.kind}, key lines {report.lines}/{report.candidates})")
            if self._dry_run:
                _explain(report)
        elif self._dry_run and not report.failure:
            unread = "older than --since" if report.passed_over else "no new message"
            say(f"{name} skipped ({f'{report.skipped} session' if report.skipped else unread})")

    def _agent(self, report: AgentReport) -> None:
        self._agents.append(report)
        for problem in report.problems:
            warn(f"[{report.agent}] error: {problem}")
        if self._quiet:
            return
        for notice in report.notices:
            warn(f"[{report.agent}] {notice}")
        if older := report.left_for_backfill:
            warn(f"[{report.agent}] older turns in {_sessions(older)} are left for `throughline backfill`")
        if report.waiting:
            warn(f"[{report.agent}] the budget is spent: {_sessions(report.waiting)} left for the next run")

    def finish(self) -> None:
        names = ("captured", "failed", "stored", "waiting", "left_for_backfill")
        totals = {name: sum(getattr(report, name) for report in self._agents) for name in names}
        if self._as_json:
            problems = [problem for report in self._agents for problem in report.problems]
            say_json(totals | {"dry_run": self._dry_run, "sessions": self._sessions, "problems": problems})
        elif self._dry_run:
            say(f"dry run: {totals['captured']} would be captured, {totals['failed']} failed; nothing was written")
        elif not self._quiet:
            say(f"done: {totals['captured']} captured, {totals['failed']} failed")
        click.get_current_context().exit(self.exit_code)


def backfill_quietly(settings: Settings, installation: Installation, agents: Mapping[str, str | None]) -> int:
    """Show only a bar and the failures. Return the exit code."""
    from throughline.operations.running import run_agents
    from throughline.pipeline.capture import Plan

    with Progress(quiet=True) as progress:
        progress.expect(installation, agents)
        run_agents(installation, agents, Plan(settings, backfill=True, drain=True), progress.tell)
    return progress.exit_code


def _sessions(count: int) -> str:
    return f"{count} session{'s' * (count != 1)}"


def _explanation(report: SessionReport) -> Json:
    from throughline.recall.showing import to_json

    return {
        "kept": [to_json(memory, report.agent, whole=False) for memory in report.kept],
        "noise": [{"reason": reason, "text": text} for reason, text in report.noise],
        "dropped": report.dropped,
    }


def _explain(report: SessionReport) -> None:
    for memory in _explanation(report)["kept"]:
        say_memory(memory, agent=report.agent, indent="  keep  ")
    for reason, text in report.noise:
        say(f"  drop  ({reason}) {text}".rstrip())
    for what, count in report.dropped.items():
        say(f"  never kept: {what} ({count})")
