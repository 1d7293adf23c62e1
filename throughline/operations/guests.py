"""What the owner's session in another host does with an agent's memory: read from it, and add to it."""

from collections.abc import Callable
from contextlib import suppress

from throughline import times
from throughline.config import Settings
from throughline.errors import Busy, SourceError
from throughline.pipeline.consolidate import drain
from throughline.pipeline.guests import GuestSession
from throughline.pipeline.reports import AgentReport, SessionReport
from throughline.sources.transcript import Transcript
from throughline.workspace import Workspace


class Guest:
    def __init__(self, settings: Settings, workspace: Workspace, host: str, session: str, session_key: str) -> None:
        workspace.check_key()
        self._settings, self._workspace = settings, workspace
        self._host, self._session, self._key = host, session, session_key
        self._saved = GuestSession(workspace, session_key)

    def context(self, message: str, project: str, warn: Callable[[str], None], *, afresh: bool = False) -> str:
        """Return what the session has not been told yet. `afresh` is for one whose history is empty again."""
        from throughline.recall.enrichment import enrich
        from throughline.recall.library import Library

        now = times.now()
        self._catch_up(warn)
        if afresh:
            self._saved.sweep()
        spoke, told = (None, []) if afresh else self._saved.told()
        with Library(self._settings, self._workspace, None) as library:
            library.resume(self._key, spoke)
            text, ids = enrich(library, self._settings, message, self._host, self._session, project=project, told=told)
        self._saved.note_told(now, told + ids)
        return text

    def capture(self, transcript: Transcript) -> None:
        report = self._saved.capture(transcript, self._settings)
        with suppress(Busy):  # the inbox keeps it for the next drain
            drain(self._workspace, self._settings, wait=False)
        if report.failure:
            raise SourceError(report.failure)

    def _catch_up(self, warn: Callable[[str], None]) -> None:
        """Read what is new in OpenClaw. The manifest says where that is, as this host's environment may not."""
        from throughline.operations.running import run_agents
        from throughline.pipeline.capture import Plan
        from throughline.sources.installation import Installation

        def tell(report: SessionReport | AgentReport) -> None:
            for failure in (*report.problems, *report.failures) if isinstance(report, AgentReport) else ():
                warn(failure)

        workspace = self._workspace
        if installation := Installation.recorded_in(workspace):
            run_agents(installation, {workspace.agent: workspace.path}, Plan.before_answer(self._settings), tell)
