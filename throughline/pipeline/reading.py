"""Read transcripts into the inbox within a run's budgets, and move their cursors once that is safe."""

from collections.abc import Callable

from throughline.config import Settings
from throughline.errors import SourceError
from throughline.files import locked
from throughline.pipeline.capture import LOCK
from throughline.pipeline.cursors import CaptureState, Cursor
from throughline.pipeline.intake import Intake
from throughline.pipeline.reports import AgentReport, SessionReport
from throughline.pipeline.session import SessionCapture, listen_again
from throughline.sources.transcript import Transcript, newest_of
from throughline.workspace import Workspace

_RELATED_SECRETS = 8  # the last of each related session


class Reading:
    def __init__(
        self,
        intake: Intake,
        state: CaptureState,
        report: AgentReport,
        on_session: Callable[[SessionReport], None],
        on_batch: Callable[[], None],
    ) -> None:
        self._intake, self._state, self._report, self._on_batch = intake, state, report, on_batch
        self._on_session = on_session
        self._after_mirrors: dict[str, Cursor] = {}  # saved only once their mirrors are in the inbox
        self._unfinished: list[str] = []
        self._held: list[SessionReport] = []

    def recall_secrets(self, listed: list[Transcript]) -> None:
        """What is secret in the newest sessions may be repeated in the turns that are about to be read."""
        overheard = self._intake.new_overheard()
        for transcript in newest_of(listed):
            if cursor := self._state.get(transcript.name):
                try:
                    listen_again(transcript, cursor.private[-_RELATED_SECRETS:], overheard)
                except SourceError:
                    continue  # reported when the transcript itself is due
        self._intake.share(overheard)

    def read(self, due: list[Transcript], horizon: int, max_sessions: int | None, budget: int | None) -> list[str]:
        """Return the names of those that still have something unread. The caller saves the cursors."""
        intake, state, report = self._intake, self._state, self._report
        if not intake.dry_run:
            intake.on_batch = self._checkpoint
            try:
                intake.refresh_roster()
            except SourceError as error:
                report.fail(str(error))
        unread, cut_short = [], []
        for index, transcript in enumerate(due):
            if report.captured == max_sessions or (budget is not None and budget <= 0):
                unread = [transcript.name for transcript in due[index:]]
                break
            session = self._read_one(transcript, horizon, budget)
            if budget is not None:
                budget -= session.messages
            if session.cut_short:
                cut_short.append(transcript.name)
        waited = {name: place for place, name in enumerate(state.waiting)}
        state.waiting = sorted(unread, key=lambda name: waited.get(name, len(waited))) + cut_short
        report.waiting = len(state.waiting)
        self._finish()
        return self._unfinished + unread

    def _read_one(self, transcript: Transcript, horizon: int, budget: int | None) -> SessionReport:
        intake, state = self._intake, self._state
        session = SessionReport(self._report.agent, transcript.session)
        before = state.get(transcript.name)
        if not before and transcript.former_name != transcript.name:
            before = state.get(transcript.former_name)
        held = intake.mirrors_held
        try:
            cursor = SessionCapture(intake, transcript, before or Cursor(), session).read(horizon, budget)
            if cursor.unfinished:
                self._unfinished.append(transcript.name)
            if intake.mirrors_held == held:
                state.put(transcript.name, cursor)
            else:
                self._after_mirrors[transcript.name] = cursor
        except SourceError as error:
            self._unfinished.append(transcript.name)
            session.failure = str(error)
            session.messages = 0  # it will be read again, and must not use up every run's budget
        self._report.count(session)
        if intake.dry_run:  # a later session may show that something in this one is a secret
            self._held.append(session)
        else:
            self._on_session(session)
        return session

    def _checkpoint(self) -> None:
        self._intake.roster.save()
        self._on_batch()
        self._state.save()

    def _finish(self) -> None:
        intake = self._intake
        if intake.deliveries.problem:
            self._report.fail(intake.deliveries.problem)
        if not intake.dry_run:
            intake.flush()
            intake.roster.save()
        for name, cursor in self._after_mirrors.items():
            self._state.put(name, cursor)
        for session in self._held:
            self._on_session(intake.masked_report(session))


def capture_transcript(workspace: Workspace, transcript: Transcript, settings: Settings) -> SessionReport:
    """Capture all of one transcript that has no cursor."""
    report = SessionReport(workspace.agent, transcript.session)
    with locked(workspace.file(LOCK)):
        intake = Intake(workspace, workspace.agent, None, settings, dry_run=False)
        SessionCapture(intake, transcript, Cursor(), report).read(0, None)
        intake.flush()
        intake.roster.save()
    return report
