"""The file store: Markdown is the truth, and a SQLite index that follows it answers the questions.

A transaction changes the files before it commits the index. So after a crash the index can only be behind, which
is the same to it as an edit by hand.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

from throughline import times
from throughline.errors import ThroughlineError
from throughline.files import locked
from throughline.model import Memory, View
from throughline.store.base import Selection
from throughline.store.file_folder import LEDGER, TOMBSTONES, Edits, Folder
from throughline.store.file_format import (
    FORGOTTEN,
    MEMORY,
    REPEAT,
    escape,
    key_for,
    memory_line,
    repeat_line,
    tombstone_line,
)
from throughline.store.file_index import FileIndex
from throughline.workspace import MEMORIES, Workspace


def open_in(workspace: Workspace) -> "FileStore":
    if workspace.store_is_lost:
        raise ThroughlineError(f"{workspace.file(MEMORIES)} is missing: restore it, or run `throughline backfill`")
    return FileStore(workspace)


class FileStore:
    def __init__(self, workspace: Workspace) -> None:
        self._folder, self._lock = Folder(workspace), workspace.file("memories.lock")
        self._writing = False
        self._seen: dict[str, str] | None = None
        self._lines: dict[str, tuple[str, str] | None] = {}  # by key: a file ("" for where it is) and the line
        self._filed: dict[str, bool] = {}
        os.makedirs(self._folder.path, mode=0o700, exist_ok=True)
        if not os.path.exists(workspace.store_path):
            self._clear_way(workspace.store_path)
        self._index = FileIndex(workspace.store_path)
        try:
            self._refresh()
        except BaseException:
            self._index.close()
            raise

    def __getattr__(self, name: str) -> Any:
        """The index alone has the vectors, and answers the later steps of a search."""
        return getattr(self._index, name)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with locked(self._lock), self._index.transaction():
            self._writing = True
            try:
                self._folder.recover()
                if self._index.catch_up(self._folder):
                    self.remove(self._index.revenants())
                yield
                self._save()
            finally:
                self._writing, self._lines, self._filed = False, {}, {}

    def add(self, memories: Sequence[Memory]) -> None:
        self._index.add(memories)
        for memory in sorted(memories, key=lambda memory: memory.at):
            self._lines[key_for(MEMORY, memory.id)] = (_file_of(memory.at // times.DAY), memory_line(memory))
            self._filed[memory.id] = True

    def replace(self, changes: Mapping[str, Memory]) -> None:
        stored = self._index.get(changes)
        self._index.replace(changes)
        for old in stored:
            new, key = changes[old.id], key_for(MEMORY, old.id)
            name, _ = self._lines.get(key) or ("", "")
            if (new.id, new.at) != (old.id, old.at):
                name = _file_of(new.at // times.DAY)
                self._lines[key], self._filed[old.id] = None, False
            self._lines[key_for(MEMORY, new.id)], self._filed[new.id] = (name, memory_line(new)), True

    def remove(self, ids: Collection[str]) -> None:
        for memory in self._index.get(ids):
            self._lines[key_for(MEMORY, memory.id)], self._filed[memory.id] = None, False
        self._index.remove(ids)

    def add_occurrences(self, of: str, occurrences: Sequence[Memory]) -> None:
        inherited = [one for _, one in self._index.occurrences([one.id for one in occurrences if one.id != of])]
        retired = self._index.retired([one.id for one in occurrences])
        self._index.add_occurrences(of, occurrences)
        for one in (*inherited, *(one for one in occurrences if one.id not in retired)):
            self._lines[key_for(REPEAT, one.id)] = (_file_of(one.at // times.DAY), repeat_line(of, one))
        self._filed |= {one.id: True for one in occurrences}

    def add_tombstones(self, tombstones: Mapping[str, int]) -> None:
        self._index.add_tombstones(tombstones)
        for name, at in self._index.tombstones(tombstones).items():
            self._lines[key_for(FORGOTTEN, name)] = (TOMBSTONES, tombstone_line(name, at))

    def tombstones(self, names: Collection[str] | None = None) -> dict[str, int]:
        """A line that a person deleted counts as one, of unknown time."""
        return dict.fromkeys(self._deleted(names), 0) | self._index.tombstones(names)

    def retired(self, ids: Collection[str]) -> set[str]:
        return self._index.retired(ids) | self._deleted(ids)

    # Every question starts with one of these, so they look for edits.

    def get(self, ids: Collection[str]) -> list[Memory]:
        self._refresh()
        return self._index.get(ids)

    def known_terms(self, terms: Iterable[str], prefix: str = "") -> list[str]:
        self._refresh()
        return self._index.known_terms(terms, prefix)

    def scan(self, selection: Selection) -> Iterator[Memory]:
        self._refresh()
        return self._index.scan(selection)

    def latest(self, selection: Selection, limit: int) -> list[Memory]:
        self._refresh()
        return self._index.latest(selection, limit)

    def overdue(self, view: View, now: int, limit: int) -> list[Memory]:
        self._refresh()
        return self._index.overdue(view, now, limit)

    def starting_with(self, prefix: str) -> list[Memory]:
        self._refresh()
        return self._index.starting_with(prefix)

    def sessions_starting_with(self, prefix: str) -> set[str]:
        self._refresh()
        return self._index.sessions_starting_with(prefix)

    def of_session(self, session: str) -> list[Memory]:
        self._refresh()
        return self._index.of_session(session)

    def tidy(self, *, erase: bool = False) -> None:
        with self.transaction():
            self._folder.sweep()
            self._lines |= dict.fromkeys(key_for(REPEAT, orphan) for orphan in self._index.orphans())
        self._index.tidy(erase=erase)

    def _deleted(self, ids: Collection[str] | None) -> set[str]:
        return {found for found in self._index.deleted(ids) if self._filed.get(found, True)}

    def _refresh(self) -> None:
        if self._writing:
            return
        stamps = self._folder.stamps()
        if self._folder.interrupted or (stamps != self._seen and stamps != self._index.stamps()):
            with self.transaction():
                pass
        self._seen = stamps

    def _save(self) -> None:
        edits: Edits = {}
        present = self._index.files_of(self._lines)
        for key, change in self._lines.items():
            if key in present:
                edits.setdefault(present[key], {})[key] = None
            if change:
                edits.setdefault(change[0] or present[key], {})[key] = change[1]
        for name, lines in edits.items():
            self._index.set_lines(name, lines)
        listed = self._index.in_ledger(self._filed)
        added = [name for name, filed in self._filed.items() if filed and name not in listed]
        removed = [name for name in listed if not self._filed[name]]
        if added or removed:
            self._index.set_ledger(added, removed)
            edits[LEDGER] = dict.fromkeys(map(escape, removed)) | {line: line for line in map(escape, added)}
        if not edits:
            return
        known = self._index.stamps()
        # One that a person has saved meanwhile keeps its old stamp, and so is read again.
        untouched = {name for name in edits if self._folder.stamp(name) == known.get(name)}
        self._folder.change(edits, untouched - {*present.values(), LEDGER if removed else ""})
        for name in edits:
            self._index.set_stamp(name, self._folder.stamp(name) if name in untouched else "unread")

    def _clear_way(self, index: str) -> None:
        """A process that still has a deleted index open must not share its log with the new one."""
        with locked(self._lock):
            for path in () if os.path.exists(index) else (f"{index}-wal", f"{index}-shm"):
                with suppress(FileNotFoundError):
                    os.remove(path)
            FileIndex(index).close()


@lru_cache(64)
def _file_of(day: int) -> str:
    return f"{times.to_datetime(day * times.DAY).date()}.md"
