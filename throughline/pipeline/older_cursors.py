"""The cursors that have not moved lately, a row each, so that a turn costs the same however many there are."""

import os
import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import orjson
from xxhash import xxh32_intdigest

from throughline.errors import ThroughlineError
from throughline.files import open_private, private_folder

OLDER_CURSORS = os.path.join("cursors", "older.sqlite")
_SCHEMA = """CREATE TABLE IF NOT EXISTS cursors (
    name TEXT PRIMARY KEY, stamp TEXT NOT NULL, floor INTEGER NOT NULL, rest BLOB NOT NULL, seal INTEGER NOT NULL
) WITHOUT ROWID"""
_LOOKED_UP_SINGLY = 500  # for more names than this, reading the whole table is quicker
# A row of nonsense can fail in any of these ways before its seal is looked at.
_DAMAGE = (sqlite3.DatabaseError, ValueError, TypeError)
_NOT_DAMAGE = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_BUSY")


class OlderCursors:
    """The state file has the version of both. What is damaged reads as missing, so its transcript is read again."""

    def __init__(self, state_file: str) -> None:
        self._path = os.path.join(os.path.dirname(state_file), OLDER_CURSORS)
        self._connection: sqlite3.Connection | None = None
        self._damaged = False

    def stamps(self, names: Collection[str], horizon: int) -> dict[str, str]:
        """Return the stamp at which each was read back to that time. Others may be among them."""
        query = "SELECT name, stamp FROM cursors WHERE floor <= ?"
        if len(names) > _LOOKED_UP_SINGLY:
            return dict(self._rows(query, horizon))
        listed = f"{query} AND name IN (SELECT value FROM json_each(?))"
        return dict(self._rows(listed, horizon, orjson.dumps(names).decode())) if names else {}

    def names(self) -> list[str]:
        return [name for (name,) in self._rows("SELECT name FROM cursors")]

    def get(self, name: str) -> list[Any] | None:
        for stamp, rest, seal in self._rows("SELECT stamp, rest, seal FROM cursors WHERE name = ?", name):
            with self._unless_damaged():
                if seal == _seal_of(name, rest):
                    return [stamp, *orjson.loads(rest)]
        return None

    def update(self, cursors: Mapping[str, Sequence[Any]], gone: Collection[str], *, rewind: bool) -> None:
        """To `rewind` is to blank the stamps of those that are already here."""
        if self._damaged:
            self.discard()
        private_folder(os.path.dirname(self._path))
        if not os.path.exists(self._path):
            os.close(open_private(self._path, os.O_CREAT))
        rests = ((name, saved, orjson.dumps(saved[1:], tuple)) for name, saved in sorted(cursors.items()))
        rows = ((name, saved[0], saved[2], rest, _seal_of(name, rest)) for name, saved, rest in rests)
        with self._unless_damaged(), self._connected() as database:
            database.execute(_SCHEMA)
            if rewind:
                database.execute("UPDATE cursors SET stamp = ''")
            database.executemany("DELETE FROM cursors WHERE name = ?", zip(gone))
            database.executemany("INSERT OR REPLACE INTO cursors VALUES (?, ?, ?, ?, ?)", rows)
        if self._damaged:
            self.discard()

    def discard(self) -> None:
        self.close()
        self._damaged = False
        for path in (self._path, f"{self._path}-journal"):
            with suppress(FileNotFoundError):
                os.remove(path)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _rows(self, query: str, *parameters: object) -> list[Any]:
        if self._connection or os.path.exists(self._path):
            with self._unless_damaged():
                return self._connected().execute(query, parameters).fetchall()
        return []

    def _connected(self) -> sqlite3.Connection:
        if not self._connection:
            self._connection = sqlite3.connect(self._path)
            self._connection.execute("PRAGMA synchronous = OFF")
        return self._connection

    @contextmanager
    def _unless_damaged(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            if str(getattr(error, "sqlite_errorname", "")).startswith(_NOT_DAMAGE):
                raise ThroughlineError(
                    f"cannot use {self._path}: {error}; check its owner and the disk's free space, or delete it"
                ) from None
            self._damaged = True


def _seal_of(name: str, rest: bytes) -> int:
    return xxh32_intdigest(name.encode() + rest)
