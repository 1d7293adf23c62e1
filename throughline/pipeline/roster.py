"""The workspace's copy of who is who, so that it can be read where OpenClaw's state is out of reach."""

from typing import Any

import orjson

from throughline.access import Roster, Task, history_label
from throughline.errors import ThroughlineError
from throughline.files import read_bytes, write_whole
from throughline.model import Origin, Place, Reader
from throughline.sources.gateway_state import GatewayState
from throughline.sources.installation import Installation
from throughline.sources.people import read_roster
from throughline.workspace import Workspace

VERSION = 1
_MAX_SESSIONS = 5000  # the oldest are let go, and then read as unidentified callers
_MAX_SPEAKERS = 200  # one who is not the owner is evidence enough


class RosterFile:
    """Holds what the config says, and what only a session's listing or a transcript shows."""

    def __init__(self, workspace: Workspace) -> None:
        self._path = workspace.roster_path
        self._configured = Roster()
        self.subagents: dict[str, Task] = {}
        self.operator_chats: dict[str, None] = {}
        self.speakers: dict[str, bool] = {}
        self.last_spoke: dict[str, int] = {}
        self._saved = b""
        try:
            saved = orjson.loads(data := read_bytes(self._path))
            if saved["version"] == VERSION:
                configured = Roster(**saved["configured"])
                self._configured = configured._replace(tasks=_tasks(configured.tasks))
                self.subagents, self.operator_chats = _tasks(saved["subagents"]), dict.fromkeys(saved["operator_chats"])
                self.speakers, self._saved = dict(saved["speakers"]), data
                self.last_spoke = dict(saved["last_spoke"])
        except FileNotFoundError:
            pass
        except (ValueError, KeyError, TypeError):
            raise ThroughlineError(
                f"{self._path} is damaged: delete it, and `throughline backfill` makes it again"
            ) from None

    @property
    def exists(self) -> bool:
        return bool(self._saved)

    @property
    def roster(self) -> Roster:
        tasks = {**self.subagents, **self._configured.tasks}
        return self._configured._replace(tasks=tasks, operator_chats=tuple(self.operator_chats), speakers=self.speakers)

    def refresh(self, installation: Installation, state: GatewayState, workspace: Workspace) -> None:
        self._configured = read_roster(installation, state, workspace.agent, workspace.hasher)

    def note_answer(self, origin: Origin, at: int) -> None:
        """Even a reply with no key line shows that someone reaches the agent, and that a conversation is up to date."""
        if origin.said_to:
            self.speakers[origin.said_to] = origin.group
        history = history_label(origin.kind, origin.conversation, origin.job)
        for voice in (history, voice_of(history, origin.said_to)) if origin.main else (history,):
            self.last_spoke[voice] = max(at, self.last_spoke.get(voice, 0))

    def save(self) -> None:
        content = {
            "version": VERSION,
            "configured": self._configured._asdict(),
            "subagents": dict(list(self.subagents.items())[-_MAX_SESSIONS:]),
            "operator_chats": list(self.operator_chats)[-_MAX_SESSIONS:],
            "last_spoke": dict(sorted(self.last_spoke.items(), key=lambda pair: pair[1])[-_MAX_SESSIONS:]),
            "speakers": dict(list(self.speakers.items())[-_MAX_SPEAKERS:]),
        }
        if (data := orjson.dumps(content, tuple)) != self._saved:
            write_whole(self._path, data)
            self._saved = data


def voice_of(history: str, party: str) -> str:
    """Name one sender's part of a shared session."""
    return f"{history} {party}"


def _tasks(saved: Any) -> dict[str, Task]:
    return {
        name: Task(creator and Reader(Place(*creator[0]), *creator[1:]), *rest)
        for name, (creator, *rest) in saved.items()
    }
