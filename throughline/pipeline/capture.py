"""Find which of an agent's transcripts have something unread, and have them read."""

import os
from collections.abc import Callable
from contextlib import closing, nullcontext
from itertools import chain, zip_longest
from operator import attrgetter
from typing import NamedTuple

from throughline import times
from throughline.config import Settings
from throughline.files import locked
from throughline.pipeline.consolidate import Lender
from throughline.pipeline.cursors import STATE_FILE, CaptureState, Cursor, Settled
from throughline.pipeline.inbox import Inbox
from throughline.pipeline.reports import AgentReport, SessionReport
from throughline.sources.agent import AgentSource, Found
from throughline.sources.installation import Installation
from throughline.sources.transcript import Transcript
from throughline.workspace import Workspace

LOCK = "capture.lock"
_MOST_LEFT = 500  # unread transcripts that are remembered by name; with more, the bookmarks stay where they were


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
    lender: Lender | None = None

    @classmethod
    def before_answer(cls, settings: Settings) -> "Plan":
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
        self._first_run = "captured_since" not in workspace.manifest
        # Kept in the manifest, so that neither an outage nor a lost state file opens a gap.
        self._horizon = min(plan.since, workspace.manifest.get("captured_since", times.LATEST))

    def run(self) -> None:
        """Raises Busy if another capture is at work. A backfill waits for it instead."""
        plan, workspace = self._plan, self._workspace
        busy = None if plan.backfill else "another capture is under way, and this one leaves the work to it"
        with (
            nullcontext() if plan.dry_run else locked(workspace.file(LOCK), busy=busy),
            closing(AgentSource(self._installation, self._report.agent)) as source,
            closing(CaptureState(workspace.file(STATE_FILE))) as state,
        ):
            if not plan.dry_run:
                self._prepare(state)
            if plan.backfill or self._first_run:
                self._apply_new_rules(state)
            self._catch_up(source, state)

    def _prepare(self, state: CaptureState) -> None:
        """Record the installation, clear up after a crash, and arrange to read again whatever has been lost."""
        workspace, found = self._workspace, self._installation
        workspace.record(
            state_dir=found.state_dir, config=found.config_path, timezone=found.timezone, captured_since=self._horizon
        )
        Inbox(workspace).sweep()
        if not os.path.exists(workspace.roster_path):
            state.rewind_all()
        if self._plan.backfill and workspace.store_is_lost:
            state.rewind_all()
            state.save()
            workspace.record(drained=False)

    def _apply_new_rules(self, state: CaptureState) -> None:
        """A tool or secret that was registered since the last backfill may be in what was already read."""
        from throughline.pipeline.intake import toolkit_for

        fingerprint = toolkit_for(self._plan.settings.config_dir).rules.fingerprint()
        if state.rules != fingerprint:
            state.rewind_all()
            state.rules = fingerprint

    def _catch_up(self, source: AgentSource, state: CaptureState) -> None:
        # Who is who is copied when it may have changed, so that the workspace can be read by itself.
        new_config = self._workspace.manifest.get("config_changed") != self._installation.config_changed
        now, fingerprint, settled = times.now(), source.fingerprint(), state.settled
        if self._plan.backfill or self._first_run or new_config or not (settled and settled.serves(self._horizon, now)):
            settled = None
        if settled and fingerprint and fingerprint == settled.fingerprint:
            return
        found = source.transcripts(settled.bookmarks, set(settled.left)) if settled else source.transcripts()
        for problem in found.problems:
            self._report.fail(problem)
        due = self._due(found.transcripts, state)
        if found.complete and not found.problems:
            state.keep_only(found.transcripts)
        left = self._read(due, found, state) if due or new_config else []
        if self._plan.dry_run:
            return
        if len(left) <= _MOST_LEFT:
            listed_at = settled.listed_at if settled and not found.complete else now
            whole = "" if left or found.problems else fingerprint
            state.settled = Settled(self._horizon, whole, found.bookmarks, listed_at, left)
        state.save()

    def _due(self, transcripts: list[Transcript], state: CaptureState) -> list[Transcript]:
        due = state.changed(transcripts, self._horizon)
        if self._plan.backfill:  # a session with no key may be in the index by now
            current = set(transcripts).difference(due)
            due += [one for one in transcripts if one in current and not _is_placed(state.get(one.name))]
        if self._first_run:  # later, a date proves nothing: the clock may have been behind at the last write
            for transcript in due:
                if transcript.modified < self._horizon:
                    state.put(transcript.name, Cursor(transcript.stamp, floor=self._horizon))
                    self._report.left_for_backfill += 1
            due = [transcript for transcript in due if transcript.modified >= self._horizon]
        return _in_turn(due, state.waiting)

    def _read(self, due: list[Transcript], found: Found, state: CaptureState) -> list[str]:
        from throughline.pipeline.intake import Intake
        from throughline.pipeline.reading import Reading

        plan, report = self._plan, self._report
        with closing(Intake(self._workspace, report.agent, self._installation, plan.settings, plan.dry_run)) as intake:
            reading = Reading(intake, state, report, self._on_session, self._on_batch)
            reading.recall_secrets(found.transcripts)
            left = reading.read(due, self._horizon, plan.max_sessions, plan.max_messages)
        if not plan.dry_run:
            self._workspace.record(config_changed=self._installation.config_changed)
        return left


def _is_placed(cursor: Cursor | None) -> bool:
    return bool(cursor and cursor.place.conversation)


def _in_turn(due: list[Transcript], waiting: list[str]) -> list[Transcript]:
    """Newest first, alternating with those that earlier runs left, so that neither kind can starve the other."""
    newest = {transcript.name: transcript for transcript in sorted(due, key=attrgetter("modified"), reverse=True)}
    names = chain.from_iterable(zip_longest([name for name in waiting if name in newest], newest))
    return [newest[name] for name in dict.fromkeys(names) if name]
