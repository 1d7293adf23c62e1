"""Find an agent's changed transcripts, and read them into the inbox within the run's budgets."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import closing, nullcontext
from functools import partial
from itertools import chain, zip_longest
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from throughline import times
from throughline.config import Settings
from throughline.errors import SourceError
from throughline.files import locked
from throughline.pipeline.cursors import STATE_FILE, CaptureState, Cursor, is_settled
from throughline.pipeline.inbox import Inbox
from throughline.pipeline.reports import AgentReport, SessionReport
from throughline.sources.agent import AgentSource
from throughline.sources.installation import Installation
from throughline.sources.transcript import Transcript
from throughline.workspace import Workspace

if TYPE_CHECKING:
    from throughline.pipeline.intake import Intake

LOCK = "capture.lock"
_RELATED_SESSIONS = 8  # the newest others whose secrets may be repeated in this run's turns
_CHECKPOINT_SHARE = 0.02


class Plan(NamedTuple):
    settings: Settings
    since: int = 0  # how far back to look, unless an earlier run has looked further
    max_sessions: int | None = None
    max_messages: int | None = None
    dry_run: bool = False
    backfill: bool = False
    drain: bool = False
    patient: bool = True  # the drain waits for another that is under way
    mirror: bool = True  # after the drain, follow OpenClaw's native memory, if that is mirrored

    @classmethod
    def before_answer(cls, settings: Settings) -> Plan:
        """Catch up within the usual budgets, and wait for nobody."""
        since = times.parse_since(settings.since)
        return cls(
            settings, since, settings.max_sessions, settings.max_messages, drain=True, patient=False, mirror=False
        )


class AgentCapture:
    def __init__(
        self,
        installation: Installation,
        workspace: Workspace,
        plan: Plan,
        report: AgentReport,
        on_session: Callable[[SessionReport], None],
        on_batch: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_batch` is called when memories have reached the inbox, and the capture goes on."""
        self._installation, self._workspace, self._plan = installation, workspace, plan
        self._report, self._on_session, self._on_batch = report, on_session, on_batch
        self._after_mirrors: dict[str, Cursor] = {}  # saved only once their mirrors are in the inbox
        self._held: list[SessionReport] = []
        self._next_checkpoint = 0.0
        # Kept in the manifest, so that neither an outage nor a lost state file opens a gap.
        self._horizon = min(plan.since, workspace.manifest.get("captured_since", times.LATEST))

    def run(self) -> None:
        """Raises Busy if another capture is at work. A backfill waits for it instead."""
        plan, workspace = self._plan, self._workspace
        busy = None if plan.backfill else "another capture is under way, and this one leaves the work to it"
        with (
            nullcontext() if plan.dry_run else locked(workspace.file(LOCK), busy=busy),
            closing(AgentSource(self._installation, self._report.agent)) as source,
        ):
            first_run = "captured_since" not in workspace.manifest
            if not plan.dry_run:
                self._prepare()
            settled = (fingerprint := source.fingerprint()) and f"{fingerprint} since {self._horizon}"
            # Who is who is copied when it may have changed, so that the workspace can be read by itself.
            new_config = workspace.manifest.get("config_changed") != self._installation.config_changed
            usual = not (plan.backfill or first_run or new_config) and os.path.exists(workspace.roster_path)
            if usual and is_settled(workspace.file(STATE_FILE), settled):
                return
            transcripts, problems = source.transcripts()
            for problem in problems:
                self._report.fail(problem)
            state = self._cursors(first_run)
            due = self._changed(transcripts, state)
            if first_run:
                due = self._within_window(due, state)
            if due or new_config:
                self._capture(in_turn(due, state.waiting), transcripts, state, complete=not problems)
            if not plan.dry_run:
                state.save("" if problems or self._changed(due, state) else settled)

    def _prepare(self) -> None:
        """Record the installation, and clear up after a crash."""
        workspace, found = self._workspace, self._installation
        workspace.record(
            state_dir=found.state_dir, config=found.config_path, timezone=found.timezone, captured_since=self._horizon
        )
        Inbox(workspace).sweep()

    def _cursors(self, first_run: bool) -> CaptureState:
        """Load them, and arrange to read again whatever has been lost."""
        plan, workspace = self._plan, self._workspace
        state = CaptureState(workspace.file(STATE_FILE))
        if not plan.dry_run and not os.path.exists(workspace.roster_path):
            state.rewind_all()
        if not plan.dry_run and plan.backfill and workspace.store_is_lost:
            state.rewind_all()
            state.save()
            workspace.record(drained=False)
        if plan.backfill or first_run:
            self._apply_new_rules(state)
        return state

    def _changed(self, transcripts: list[Transcript], state: CaptureState) -> list[Transcript]:
        """A backfill also looks again at a session with no key, which the index may have learnt since."""
        return [
            transcript
            for transcript in transcripts
            if not state.is_current(transcript, self._horizon)
            or (self._plan.backfill and not state.is_placed(transcript.name))
        ]

    def _within_window(self, changed: list[Transcript], state: CaptureState) -> list[Transcript]:
        """Only the first run goes by a transcript's date. Later, the clock may have been behind at its last write."""
        for transcript in changed:
            if transcript.modified < self._horizon:
                state.put(transcript.name, Cursor(transcript.stamp, floor=self._horizon))
                self._report.left_for_backfill += 1
        return [transcript for transcript in changed if transcript.modified >= self._horizon]

    def _apply_new_rules(self, state: CaptureState) -> None:
        """A tool or secret that was registered since the last backfill may be in what was already read."""
        from throughline.pipeline.intake import toolkit_for

        fingerprint = toolkit_for(self._plan.settings.config_dir).rules.fingerprint()
        if state.rules != fingerprint:
            state.rewind_all()
            state.rules = fingerprint

    def _capture(self, due: list[Transcript], listed: list[Transcript], state: CaptureState, complete: bool) -> None:
        from throughline.pipeline.intake import Intake

        plan, report = self._plan, self._report
        intake = Intake(self._workspace, report.agent, self._installation, plan.settings, plan.dry_run)
        with closing(intake):
            if not plan.dry_run:
                intake.on_batch = partial(self._checkpoint, intake, state)
                try:
                    intake.refresh_roster()
                except SourceError as error:
                    report.fail(str(error))
            _recall_secrets(intake, listed, state)
            unread, cut_short = self._read_within_budget(intake, due, state)
            for name, cursor in self._after_mirrors.items():
                state.put(name, cursor)
            waited = {name: place for place, name in enumerate(state.waiting)}
            state.waiting = sorted(unread, key=lambda name: waited.get(name, len(waited))) + cut_short
            report.waiting = len(state.waiting)
            if complete:
                state.keep_only(listed)
            if intake.deliveries.problem:
                report.fail(intake.deliveries.problem)
            if not plan.dry_run:
                intake.flush()
                intake.save_roster()
                self._workspace.record(config_changed=self._installation.config_changed)
            for session in self._held:
                self._on_session(intake.masked_report(session))

    def _checkpoint(self, intake: Intake, state: CaptureState) -> None:
        """Saving the cursors costs more with every session, so it may take only a share of the time."""
        intake.save_roster()
        self._on_batch()
        if (began := time.monotonic()) >= self._next_checkpoint:
            state.save()
            self._next_checkpoint = began + (time.monotonic() - began) / _CHECKPOINT_SHARE

    def _read_within_budget(
        self, intake: Intake, due: list[Transcript], state: CaptureState
    ) -> tuple[list[str], list[str]]:
        """Return the names of the transcripts that were not reached, and of the one that was cut short."""
        from throughline.pipeline.session import SessionCapture

        report, budget = self._report, self._plan.max_messages
        cut_short: list[str] = []
        for index, transcript in enumerate(due):
            if report.captured == self._plan.max_sessions or (budget is not None and budget <= 0):
                return [transcript.name for transcript in due[index:]], cut_short
            session = SessionReport(report.agent, transcript.session)
            before = state.get(transcript.name) or state.get(transcript.former_name) or Cursor()
            held = intake.mirrors_held
            try:
                cursor = SessionCapture(intake, transcript, before, session).read(self._horizon, budget)
                if intake.mirrors_held == held:
                    state.put(transcript.name, cursor)
                else:
                    self._after_mirrors[transcript.name] = cursor
            except SourceError as error:
                session.failure = str(error)
                session.messages = 0  # it will be read again, and must not use up every run's budget
            if budget is not None:
                budget -= session.messages
            if session.cut_short:
                cut_short.append(transcript.name)
            report.count(session)
            if self._plan.dry_run:  # a later session may show that something in this one is a secret
                self._held.append(session)
            else:
                self._on_session(session)
        return [], cut_short


def in_turn(due: list[Transcript], waiting: list[str]) -> list[Transcript]:
    """Newest first, alternating with those that earlier runs left, so that neither kind can starve the other."""
    newest = {transcript.name: transcript for transcript in sorted(due, key=lambda t: t.modified, reverse=True)}
    names = chain.from_iterable(zip_longest([name for name in waiting if name in newest], newest))
    return [newest[name] for name in dict.fromkeys(names) if name]


def _recall_secrets(intake: Intake, listed: list[Transcript], state: CaptureState) -> None:
    from throughline.pipeline.session import listen_again

    overheard = intake.new_overheard()
    for transcript in sorted(listed, key=attrgetter("modified"))[-_RELATED_SESSIONS:]:
        if cursor := state.get(transcript.name):
            try:
                listen_again(transcript, cursor.private[-_RELATED_SESSIONS:], overheard)
            except SourceError:
                continue  # reported when the transcript itself is due
    intake.share(overheard)


def capture_transcript(workspace: Workspace, transcript: Transcript, settings: Settings) -> SessionReport:
    """Capture all of one transcript that has no cursor."""
    from throughline.pipeline.intake import Intake
    from throughline.pipeline.session import SessionCapture

    report = SessionReport(workspace.agent, transcript.session)
    with locked(workspace.file(LOCK)):
        intake = Intake(workspace, workspace.agent, None, settings, dry_run=False)
        SessionCapture(intake, transcript, Cursor(), report).read(0, None)
        intake.flush()
        intake.save_roster()
    return report
