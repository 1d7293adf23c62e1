"""The SQLite store's file: its schema, its version, its upkeep and its errors."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from throughline.errors import ThroughlineError, UsageError
from throughline.files import open_private
from throughline.store.numbering import IN_THREAD

LISTED = "(SELECT value FROM json_each(?))"  # takes a JSON array
DUE_AT = "json_extract(detail, '$.due_at')"
IS_OPEN = "type = 'commitment' AND json_extract(detail, '$.status') = 'open'"
_WAIT_SECONDS = 60
_SPARE_PAGES = 64
_READING_KIB, _WRITING_KIB = 2000, 16_000  # of cache; ids are random, so a large drain writes all over their index
# A store of version N is brought up to date by the steps after the Nth.
_MIGRATIONS = (
    (
        """CREATE TABLE threads (
            number INTEGER PRIMARY KEY, session TEXT NOT NULL, origin TEXT NOT NULL,
            last_slot INTEGER NOT NULL, last_turn INTEGER NOT NULL)""",
        "CREATE INDEX threads_of_session ON threads (session)",
        """CREATE TABLE memories (
            number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, type TEXT NOT NULL, at INTEGER NOT NULL,
            text TEXT NOT NULL, turn INTEGER NOT NULL, delivered_to TEXT NOT NULL, web INTEGER NOT NULL,
            mirror INTEGER NOT NULL, detail TEXT)""",
        "CREATE TABLE occurrences (id TEXT PRIMARY KEY, memory TEXT NOT NULL, record TEXT NOT NULL) WITHOUT ROWID",
        "CREATE INDEX occurrences_of_memory ON occurrences (memory)",
        "CREATE TABLE tombstones (id TEXT PRIMARY KEY, at INTEGER NOT NULL) WITHOUT ROWID",
        """CREATE VIRTUAL TABLE terms USING fts5 (
            words, content='', columnsize=0, detail=none, tokenize="ascii tokenchars '_'")""",
        # The index can list its terms too, but only by reading all their postings.
        "CREATE TABLE vocabulary (term TEXT PRIMARY KEY) WITHOUT ROWID",
        "CREATE TABLE vectors (number INTEGER PRIMARY KEY, vector BLOB NOT NULL)",
        "CREATE TABLE totals (memories INTEGER NOT NULL, threads INTEGER NOT NULL, index_version INTEGER NOT NULL)",
        "INSERT INTO totals VALUES (0, 0, 0)",
    ),
    (f"CREATE INDEX open_by_due_date ON memories ({DUE_AT} DESC) WHERE {IS_OPEN}",),
)
_UPKEEP = (
    "DELETE FROM occurrences WHERE memory NOT IN (SELECT id FROM memories)",
    f"DELETE FROM threads AS t WHERE NOT EXISTS (SELECT 1 FROM memories m WHERE {IN_THREAD})",
    "UPDATE totals SET threads = (SELECT count(*) FROM threads)",
    "INSERT INTO terms (terms) VALUES ('optimize')",
    "CREATE VIRTUAL TABLE IF NOT EXISTS temp.indexed_terms USING fts5vocab (main, terms, row)",
    "DELETE FROM vocabulary WHERE term NOT IN (SELECT term FROM indexed_terms)",
)


class SqliteFile:
    def __init__(self, path: str) -> None:
        self._path = path
        if not os.path.exists(path):
            os.close(open_private(path, os.O_CREAT))
        with self._explained():
            self._db = sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None)
            self._db.execute("PRAGMA secure_delete = ON")
            self._db.execute("PRAGMA temp_store = MEMORY")  # so that no text is spilled outside the workspace
            if (version := self.value("PRAGMA user_version")) > len(_MIGRATIONS):
                raise UsageError(f"{path} was written by a newer Throughline: upgrade to open it")
            if version < len(_MIGRATIONS):
                self._migrate()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._explained(), self._larger_cache(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield
        if self.value("PRAGMA freelist_count") > _SPARE_PAGES:  # merging the index leaves them
            with self._explained():
                self._db.executescript("PRAGMA incremental_vacuum")

    def rows(self, query: str, *parameters: object) -> Iterator[Any]:
        try:
            yield from self._db.execute(query, parameters)
        except sqlite3.DatabaseError as error:
            raise self._failure(error) from None

    def value(self, query: str, *parameters: object) -> Any:
        return next(self.rows(query, *parameters))[0]

    def write(self, statement: str, rows: Iterable[Any] = ((),)) -> None:
        """Run a statement for each row, inside a transaction."""
        self._db.executemany(statement, rows)

    def revision(self) -> object:
        return self.value("PRAGMA data_version"), self._db.total_changes

    def tidy(self, *, erase: bool = False) -> None:
        with self.transaction():
            for statement in _UPKEEP:
                self._db.execute(statement)
        with self._explained():
            # Only rewriting the file clears what page splits have left in the gaps between rows.
            self._db.executescript("PRAGMA temp_store = FILE; VACUUM" if erase else "PRAGMA incremental_vacuum")
        if self.value("PRAGMA wal_checkpoint(TRUNCATE)") and erase:
            raise ThroughlineError(f"a reader keeps old pages of {self._path} alive: stop it, and repeat the command")

    def close(self) -> None:
        self._db.close()

    def _migrate(self) -> None:
        self._db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        self._db.execute("PRAGMA journal_mode = WAL")
        with self.transaction():
            for statements in _MIGRATIONS[self.value("PRAGMA user_version") :]:  # another process may have been first
                for statement in statements:
                    self._db.execute(statement)
            self._db.execute(f"PRAGMA user_version = {len(_MIGRATIONS)}")

    @contextmanager
    def _larger_cache(self) -> Iterator[None]:
        self._db.execute(f"PRAGMA cache_size = -{_WRITING_KIB}")
        try:
            yield
        finally:
            self._db.execute(f"PRAGMA cache_size = -{_READING_KIB}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise self._failure(error) from None

    def _failure(self, error: sqlite3.DatabaseError) -> ThroughlineError:
        remedy = "restore it from a backup, or move it away and run `throughline backfill`"
        if isinstance(error, sqlite3.OperationalError):
            remedy = "check the disk's free space and the workspace's owner, and run again"
        return ThroughlineError(f"cannot use the store {self._path}: {error}; {remedy}")
