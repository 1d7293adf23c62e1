"""How far each transcript has been read. The file holds no content, and losing it costs only time."""

from typing import Any, NamedTuple

import orjson
from xxhash import xxh3_64_hexdigest

from throughline.files import read_bytes, write_whole
from throughline.model import Place
from throughline.sources.transcript import Mark, Transcript

STATE_FILE = ".openclaw-capture-state.json"
VERSION = 1
_SEAL = b'{"check":"%s",'
_SEAL_LENGTH = len(_SEAL % bytes(16))


class Cursor(NamedTuple):
    stamp: str = ""
    unfinished: bool = False  # a budget ended the reading, or a job's delivery is still awaited
    floor: int = 0  # turns before this time were passed over
    start: int = 0  # of the last turn, which is read again for its context
    done: int = -1  # the last entry whose memories are in the inbox
    latest: int = 0  # the time of the newest message
    last: Mark | None = None  # this and the next two must be unchanged for the positions to hold
    private: tuple[Mark, ...] = ()  # entries with a secret, read again so that no secret has to be stored
    unreadable: tuple[Mark, ...] = ()
    session: str = ""
    place: Place = Place()
    forked_at: int = 0
    skipped: str = ""


class CaptureState:
    def __init__(self, path: str) -> None:
        self._path = path
        self._cursors: dict[str, Any] = {}
        self.waiting: list[str] = []  # left over by a budget, the longest waiting first
        self.rules = ""  # the fingerprint of the rules under which all has been read
        self._saved = b""
        try:
            state = orjson.loads(saved := _intact(path))
            if state["version"] == VERSION and set(map(len, state["cursors"].values())) <= {len(Cursor._fields)}:
                self._cursors, self.waiting, self.rules = state["cursors"], list(state["waiting"]), state["rules"]
                self._saved = saved
        except (ValueError, KeyError, TypeError, AttributeError):
            pass  # everything is read again

    def is_current(self, transcript: Transcript, horizon: int) -> bool:
        saved = self._cursors.get(transcript.name)
        return saved is not None and saved[0] == transcript.stamp and not saved[1] and saved[2] <= horizon

    def unfinished_sessions(self) -> set[str]:
        return {cursor.session for cursor in map(Cursor._make, self._cursors.values()) if cursor.unfinished}

    def is_placed(self, name: str) -> bool:
        cursor = self.get(name)
        return bool(cursor and cursor.place.conversation)

    def get(self, name: str) -> Cursor | None:
        if (saved := self._cursors.get(name)) is None:
            return None
        cursor = Cursor(*saved)
        return cursor._replace(place=Place(*cursor.place))

    def put(self, name: str, cursor: Cursor) -> None:
        self._cursors[name] = cursor

    def keep_only(self, listed: list[Transcript]) -> None:
        """An archive that has yet to be read keeps the cursor that it had under its former name."""
        cursors = self._cursors
        for name in cursors.keys() - {one.name if one.name in cursors else one.former_name for one in listed}:
            del cursors[name]

    def rewind_all(self) -> None:
        self._cursors = {name: Cursor(*saved)._replace(stamp="", last=None) for name, saved in self._cursors.items()}

    def save(self, settled: str = "") -> None:
        """`settled` names a state of the transcripts in which all of them are current."""
        state = _head(settled) | {"rules": self.rules, "waiting": self.waiting, "cursors": self._cursors}
        if (data := _sealed(orjson.dumps(state, tuple)[1:])) != self._saved:
            write_whole(self._path, data, durable=False)
            self._saved = data


def is_settled(path: str, settled: str) -> bool:
    """Whether the cursors were last saved under that name. None is decoded, so an idle run pays little for each."""
    return bool(settled) and _intact(path).startswith(orjson.dumps(_head(settled))[1:-1], _SEAL_LENGTH)


def _head(settled: str) -> dict[str, Any]:
    return {"version": VERSION, "settled": settled}


def _intact(path: str) -> bytes:
    """Return the file, or nothing if it is missing or damaged."""
    try:
        saved = read_bytes(path)
    except FileNotFoundError:
        return b""
    return saved if saved.startswith(_seal_of(memoryview(saved)[_SEAL_LENGTH:])) else b""


def _sealed(members: bytes) -> bytes:
    return _seal_of(members) + members


def _seal_of(members: bytes | memoryview) -> bytes:
    """Open the object with a checksum of its rest: one changed digit is still JSON, and would skip turns."""
    return _SEAL % xxh3_64_hexdigest(members).encode()
