"""Sessions of hosts other than OpenClaw. Each has a cursor of its own, which OpenClaw's runs never see."""

import os
from collections.abc import Iterable
from contextlib import suppress

import orjson
from xxhash import xxh3_64_hexdigest

from throughline import times
from throughline.config import Settings
from throughline.files import locked, read_bytes, write_whole
from throughline.pipeline.cursors import CaptureState, Cursor
from throughline.pipeline.reports import SessionReport
from throughline.sources.transcript import Transcript
from throughline.workspace import Workspace

_FOLDER, _LOCK = "guests", "guests.lock"
_KEPT_FOR = 60 * times.DAY  # a session that is resumed later is read again, which costs only time
_MAX_TOLD = 500


class GuestSession:
    def __init__(self, workspace: Workspace, session_key: str) -> None:
        self._workspace, self._folder = workspace, workspace.file(_FOLDER)
        os.makedirs(self._folder, mode=0o700, exist_ok=True)
        stem = os.path.join(self._folder, xxh3_64_hexdigest(session_key.encode()))
        self._cursor_path, self._told_path = f"{stem}.cursor.json", f"{stem}.told.json"

    def capture(self, transcript: Transcript, settings: Settings) -> SessionReport:
        """Read what is new into the inbox. It takes no capture lock, so that a backfill never holds the host up."""
        with locked(self._workspace.file(_LOCK)):
            try:
                return self._capture(transcript, settings)
            except FileNotFoundError:  # a capture that began just now has swept the half-written batch away
                return self._capture(transcript, settings)

    def told(self) -> tuple[int | None, list[str]]:
        """Return when the session was last given context, and the ids of all that it was given."""
        try:
            saved = orjson.loads(read_bytes(self._told_path))
            return int(saved["at"]), list(map(str, saved["ids"]))
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None, []

    def note_told(self, at: int, ids: Iterable[str]) -> None:
        write_whole(self._told_path, orjson.dumps({"at": at, "ids": [*ids][-_MAX_TOLD:]}), durable=False)

    def sweep(self) -> None:
        """Delete the files of all sessions that ended long ago."""
        before = (times.now() - _KEPT_FOR) / 1000
        for entry in list(os.scandir(self._folder)):
            with suppress(FileNotFoundError):
                if entry.stat().st_mtime < before:
                    os.remove(entry.path)

    def _capture(self, transcript: Transcript, settings: Settings) -> SessionReport:
        workspace, state = self._workspace, CaptureState(self._cursor_path)
        report = SessionReport(workspace.agent, transcript.session)
        if not state.changed([transcript], 0):
            return report
        from throughline.pipeline.intake import Intake
        from throughline.pipeline.session import SessionCapture

        intake = Intake(workspace, workspace.agent, None, settings, dry_run=False)
        cursor = SessionCapture(intake, transcript, state.get(transcript.name) or Cursor(), report).read(0, None)
        intake.flush()  # and not the roster: another host's sessions show nothing of who reaches the agent
        state.put(transcript.name, cursor)
        state.save()
        return report
