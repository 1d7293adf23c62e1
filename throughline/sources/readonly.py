"""Query one of OpenClaw's databases without writing to it or holding up the gateway."""

import os
import sqlite3
from typing import Any

from throughline.errors import SourceError
from throughline.sources.database_files import stamp_of

_BUSY_SECONDS = 2
_ANY_LENGTH = 2**31 - 1


class TooLong(SourceError):
    """A value is longer than its query allows. It has not been loaded."""


class ReadOnlyDatabase:
    """Each query is a transaction of its own, so the gateway's checkpoints never wait long."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._connection: sqlite3.Connection | None = None
        self._frozen_at: str | None = None

    def rows(self, query: str, *parameters: object, longest: int = _ANY_LENGTH) -> list[Any]:
        try:
            self._connection = self._connection or self._connect()
            self._connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, longest)
            try:
                rows = self._connection.execute(query, parameters).fetchall()
            except sqlite3.DatabaseError:
                if not self._thawed():
                    raise
                rows = []
        except sqlite3.Error as error:
            failure = TooLong if isinstance(error, sqlite3.DataError) else SourceError
            raise failure(f"cannot read {self.path}: {_explain(error)}") from None
        if self._thawed():
            self.close()
            return self.rows(query, *parameters, longest=longest)
        return rows

    def columns(self, table: str) -> set[str]:
        return {name for (name,) in self.rows("SELECT name FROM pragma_table_info(?)", table)}

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = self._frozen_at = None

    def _thawed(self) -> bool:
        """A gateway has started on a file that was opened as unchanging."""
        return self._frozen_at is not None and self._frozen_at != stamp_of(self.path)[0]

    def _connect(self) -> sqlite3.Connection:
        exists = {suffix: os.path.exists(self.path + suffix) for suffix in ("-wal", "-shm", "-journal")}
        options = "mode=ro"
        if not exists["-wal"] and not exists["-journal"] and self._in_wal_mode():
            # No gateway has it open. A plain read would leave -wal and -shm files of ours in its way.
            options, self._frozen_at = "immutable=1", stamp_of(self.path)[0]
        elif exists["-wal"] and not exists["-shm"] and not os.access(os.path.dirname(self.path), os.W_OK):
            options = "mode=ro&vfs=unix-none"
        quoted = self.path.replace("%", "%25").replace("?", "%3f").replace("#", "%23")
        connection = sqlite3.connect(f"file:{quoted}?{options}", uri=True, timeout=_BUSY_SECONDS)
        if options.endswith("unix-none"):
            # A copy on a read-only mount. In this mode SQLite indexes the WAL in memory; the VFS takes no lock.
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        connection.text_factory = lambda text: text.decode(errors="replace")
        return connection

    def _in_wal_mode(self) -> bool:
        try:
            with open(self.path, "rb") as file:
                return file.read(20)[18:] == b"\2\2"
        except OSError as error:
            raise SourceError(f"cannot read {self.path}: {error.strerror}; run as OpenClaw's user") from None


def _explain(error: sqlite3.Error) -> str:
    cause = str(error)
    if "locked" in cause or "busy" in cause:
        return "another program has locked it; the next run tries again"
    if "no such" in cause:
        return f"its schema is not one that this release knows ({cause}); upgrade Throughline"
    if "unable to open" in cause or "readonly" in cause:
        return f"{cause}; run as OpenClaw's user, with the -wal and -shm files beside it"
    return f"it is damaged ({cause}); run `openclaw doctor`, or restore it from a backup"
