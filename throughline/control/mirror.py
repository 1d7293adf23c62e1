"""The snapshot's passages as notes, in a store of their own that no prompt is ever drawn from."""

import os
import re
import sqlite3
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import UTC, datetime

import orjson

from throughline import times
from throughline.access import EVERYTHING
from throughline.control.passages import Passage, decoded, passages_of
from throughline.control.snapshot import Snapshot, digest_of
from throughline.errors import ThroughlineError
from throughline.model import Memory, Origin
from throughline.store import Selection
from throughline.store.sqlite import SqliteStore
from throughline.workspace import Workspace

FILE = "control/mirror.sqlite"
NATIVE = "native"  # the label and the author of such notes
_OWNERS = Origin("", "chat")  # no audience, so the owner's alone
_LONGEST_LABEL = 100


class Mirror(SqliteStore):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace.file(FILE))
        self._workspace = workspace
        self.write("CREATE TABLE IF NOT EXISTS files (path TEXT PRIMARY KEY, digest TEXT NOT NULL, ids TEXT NOT NULL)")

    def notes(self) -> list[Memory]:
        return list(self.scan(Selection(EVERYTHING)))

    def behind(self, snapshot: Snapshot) -> list[str]:
        indexed = dict(self.rows("SELECT path, digest FROM files"))
        wanted = {path: copy.digest for path, copy in snapshot.files.items() if copy.digest}
        return sorted({path for path, _ in indexed.items() ^ wanted.items()})

    def take(
        self, snapshot: Snapshot, paths: list[str], forgotten: Callable[[Collection[str]], set[str]]
    ) -> tuple[list[str], list[str]]:
        """Index those files again, inside a transaction. Return the ids that came, and those that went."""
        old: dict[str, Memory] = {}
        new: dict[str, Memory] = {}
        for path in paths:
            for (ids,) in list(self.rows("SELECT ids FROM files WHERE path = ?", path)):
                old |= {memory.id: memory for memory in self.get(orjson.loads(ids))}
            self.write("DELETE FROM files WHERE path = ?", [(path,)])
            if (copy := snapshot.files.get(path)) and copy.digest:
                notes = notes_of(self._workspace, path, snapshot.content(path), copy.modified_ns // 1_000_000)
                self.write("INSERT INTO files VALUES (?, ?, ?)", [(path, copy.digest, orjson.dumps(list(notes)))])
                new |= notes
        for memory_id in forgotten(new):
            del new[memory_id]
        came, went = [name for name in new if name not in old], [name for name in old if name not in new]
        # A passage that only moved keeps the time at which it was first seen.
        moved = {
            name: memory._replace(detail=new[name].detail)
            for name, memory in old.items()
            if name in new and memory.detail != new[name].detail
        }
        self.remove(went)
        self.replace(moved)
        self.add([new[name] for name in came])
        return came, went

    def _failure(self, error: sqlite3.DatabaseError) -> ThroughlineError:
        return ThroughlineError(
            f"cannot use the mirror {self._path}: {error}; `throughline control install` rebuilds it"
        )


def remove_mirror(workspace: Workspace) -> None:
    for suffix in ("-wal", "-shm", ""):
        with suppress(FileNotFoundError):
            os.remove(workspace.file(FILE + suffix))


def notes_of(workspace: Workspace, path: str, data: bytes, modified: int) -> dict[str, Memory]:
    at, labels = _written_at(path, modified), [NATIVE, label_of(path)]
    notes: dict[str, Memory] = {}
    for name, passage in identified(workspace, path, decoded(data)).items():
        detail = {
            "labels": labels,
            "author": NATIVE,
            "source": path,
            "lines": [passage.first_line, passage.last_line],
            "digest": digest_of(passage.text.encode()),
        }
        notes[name] = Memory(name, "note", at, passage.text, _OWNERS, at + len(notes), detail=detail)
    return notes


def identified(workspace: Workspace, path: str, text: str) -> dict[str, Passage]:
    """An id follows from the file and the words, so it outlasts edits around it."""
    seen: Counter[str] = Counter()
    found = {}
    for passage in passages_of(text):
        found[workspace.hasher(f"{NATIVE}\0{path}\0{seen[passage.text]}\0{passage.text}")] = passage
        seen[passage.text] += 1
    return found


def label_of(path: str) -> str:
    return " ".join(path.casefold()[-_LONGEST_LABEL:].split())


def is_mirrored(memory: Memory) -> bool:
    """Anyone can give a note the label. Its author follows from where it came from."""
    return memory.facts.get("author") == NATIVE


def _written_at(path: str, modified: int) -> int:
    """A daily file is of its day, however recently it was cloned or touched."""
    modified = min(max(modified, 0), times.now())
    with suppress(ValueError):
        if day := re.match(r"(?:19[7-9]|2\d\d)\d-\d\d-\d\d", os.path.basename(path)):
            noon = times.from_datetime(datetime.fromisoformat(day[0]).replace(hour=12, tzinfo=UTC))
            return modified if abs(modified - noon) <= 12 * times.HOUR else min(noon, times.now())
    return modified
