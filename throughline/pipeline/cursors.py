"""How far each transcript has been read. The files hold no content, and losing them costs only time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson
from xxhash import xxh3_64_hexdigest

from throughline import times
from throughline.files import read_bytes, write_whole
from throughline.model import Json, Place
from throughline.sources.transcript import Mark, Transcript

if TYPE_CHECKING:
    from throughline.pipeline.older_cursors import OlderCursors

STATE_FILE = ".openclaw-capture-state.json"
VERSION = 2
_MOST_AT_HAND, _LEFT_AT_HAND = 100, 25  # cursors in the state file, which each new turn rewrites
_LIST_ALL_EVERY = times.HOUR  # to drop the cursors of deleted sessions, and to see an edit made under a wrong clock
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


class Settled(NamedTuple):
    """A state of the transcripts in which all of them had been read, but for a few."""

    horizon: int
    fingerprint: str  # empty if any was left
    bookmarks: Json  # from which the source can list only what has changed
    listed_at: int  # when it last listed everything
    left: Sequence[str]  # the names of those few

    def serves(self, horizon: int, now: int) -> bool:
        return horizon == self.horizon and 0 <= now - self.listed_at < _LIST_ALL_EVERY


class CaptureState:
    """The state file has the cursors that moved last, oldest first. The rest lie in a database beside it."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._cursors: dict[str, Sequence[Any]] = {}
        self.waiting: list[str] = []  # left over by a budget, the longest waiting first
        self.rules = ""  # the fingerprint of the rules under which all has been read
        self.settled: Settled | None = None
        self._has_older = self._rewound = False
        self._database: OlderCursors | None = None
        self._gone: set[str] = set()
        self._saved = _intact(path)
        if self._saved and (state := orjson.loads(self._saved))["version"] <= VERSION:
            self._cursors, self.waiting, self.rules = state["cursors"], state["waiting"], state["rules"]
            if state["version"] == VERSION:  # the first had every cursor in the file
                self._has_older, self.settled = state["older"], state["settled"] and Settled(*state["settled"])

    def changed(self, transcripts: list[Transcript], horizon: int) -> list[Transcript]:
        """Return those that hold something unread since that time."""
        read = {}
        if self._has_older and not self._rewound:
            read = self._older.stamps([one.name for one in transcripts if one.name not in self._cursors], horizon)
        for name, (stamp, unfinished, floor, *_) in self._cursors.items():
            read[name] = "" if unfinished or floor > horizon else stamp
        return [one for one in transcripts if read.get(one.name) != one.stamp]

    def unfinished_sessions(self) -> set[str]:
        return {cursor.session for cursor in map(Cursor._make, self._cursors.values()) if cursor.unfinished}

    def get(self, name: str) -> Cursor | None:
        saved = self._cursors.get(name)
        if saved is None and self._has_older and (saved := self._older.get(name)) and (self._rewound or not saved[0]):
            saved = _rewound(saved)
        if not saved:
            return None
        cursor = Cursor(*saved)
        return cursor._replace(place=Place(*cursor.place))

    def put(self, name: str, cursor: Cursor) -> None:
        self._cursors.pop(name, None)
        self._cursors[name] = cursor

    def keep_only(self, listed: list[Transcript]) -> None:
        """An archive that has yet to be read keeps the cursor that it had under its former name."""
        known = {*self._cursors, *(self._older.names() if self._has_older else ())}
        self._gone = known - {one.name if one.name in known else one.former_name for one in listed}
        for name in self._gone.intersection(self._cursors):
            del self._cursors[name]

    def rewind_all(self) -> None:
        self._cursors = {name: _rewound(saved) for name, saved in self._cursors.items()}
        self._rewound, self.settled = True, None

    def save(self) -> None:
        """The database comes first. After a crash between the two, the file's cursors are behind, and still right."""
        finished = [name for name, saved in self._cursors.items() if not saved[1]]
        moving = finished[:-_LEFT_AT_HAND] if len(finished) > _MOST_AT_HAND else []
        if moving or (self._has_older and (self._rewound or self._gone)):
            if not self._has_older:
                self._older.discard()  # it belongs to a state file that was lost
            self._older.update({name: self._cursors.pop(name) for name in moving}, self._gone, rewind=self._rewound)
            self._has_older = True
        self._rewound, self._gone = False, set()
        state = {"version": VERSION, "settled": self.settled, "rules": self.rules, "waiting": self.waiting}
        members = orjson.dumps(state | {"older": self._has_older, "cursors": self._cursors}, tuple)[1:]
        if (data := _seal_of(members) + members) != self._saved:
            write_whole(self._path, data, durable=False)
            self._saved = data

    def close(self) -> None:
        if self._database:
            self._database.close()

    @property
    def _older(self) -> OlderCursors:
        if not self._database:
            from throughline.pipeline.older_cursors import OlderCursors

            self._database = OlderCursors(self._path)
        return self._database


def _rewound(saved: Sequence[Any]) -> Cursor:
    return Cursor(*saved)._replace(stamp="", last=None)


def _intact(path: str) -> bytes:
    """Return the file, or nothing if it is missing or damaged."""
    try:
        saved = read_bytes(path)
    except FileNotFoundError:
        return b""
    return saved if saved.startswith(_seal_of(memoryview(saved)[_SEAL_LENGTH:])) else b""


def _seal_of(members: bytes | memoryview) -> bytes:
    """Open the object with a checksum of its rest: one changed digit is still JSON, and would skip turns."""
    return _SEAL % xxh3_64_hexdigest(members).encode()
