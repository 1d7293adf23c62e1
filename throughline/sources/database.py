"""List the transcripts in an agent's SQLite database, and look up what it knows of their sessions."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import orjson

from throughline import addresses, times
from throughline.errors import SourceError
from throughline.model import Address
from throughline.sources.database_files import stamp_of
from throughline.sources.database_transcripts import ArchiveBlob, ColdArchive, EventRows
from throughline.sources.readonly import ReadOnlyDatabase
from throughline.sources.transcript import (
    NEWEST,
    Listing,
    Part,
    Transcript,
    digest_of,
    newest_of,
)

_LAST_SCHEMA_WITHOUT_TRANSCRIPTS = 3
_REWRITES = "transcript_rewrite_watermarks"
_WHICH_ROW = "printf('%s/%s/%s', session_id, seq, created_at)"
_HAS_ROWIDS = """SELECT 1 FROM sqlite_master
    WHERE name = 'transcript_events' AND sql LIKE 'CREATE TABLE%' AND sql NOT LIKE '%WITHOUT%ROWID%'"""
_MOST_NEW_ROWS = 10_000  # beyond this, listing every session is quicker than going through them
# Hops through the primary key from session to session, so the cost does not grow with their length.
_EVERY_SESSION = """WITH RECURSIVE ids(id) AS (
    SELECT min(session_id) FROM transcript_events UNION ALL
    SELECT (SELECT min(session_id) FROM transcript_events WHERE session_id > id) FROM ids WHERE id NOT NULL)"""
_THOSE_SESSIONS = "WITH ids(id) AS (SELECT value FROM json_each(?))"
# The class of each table's rows, the column of their time, any further columns, and how a name leads to a row.
_ARCHIVES = {
    "session_transcript_cold_archives": (
        ColdArchive,
        "archived_at",
        "",
        "session_id IN (SELECT substr(value, length('cold:') + 1) FROM json_each(?))",
    ),
    "session_transcript_archives": (
        ArchiveBlob,
        "created_at",
        ", session_key",
        "archive_name IN (SELECT value FROM json_each(?))",
    ),
}


class AgentDatabase(ReadOnlyDatabase):
    def __init__(self, path: str, sessions_folder: str) -> None:
        super().__init__(path)
        self.sessions_folder = sessions_folder
        self._chats: dict[str, tuple[Address, bool] | None] = {}

    @cached_property
    def tables(self) -> set[str]:
        return {name for (name,) in self.rows("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")}

    @cached_property
    def compresses(self) -> bool:
        return "event_zstd" in self.columns("transcript_events")

    @cached_property
    def windows(self) -> str:
        """The table with a row for each session id."""
        return "sessions" if "session_windows" not in self.tables and "sessions" in self.tables else "session_windows"

    @property
    def archive_tables(self) -> list[str]:
        return [table for table in _ARCHIVES if table in self.tables]

    def live_sessions(self, bookmark: list[Any] | None, also: Iterable[str]) -> Part:
        """A bookmark is the table's end, and the newest sessions."""
        if "transcript_events" not in self.tables:
            version = self.rows("PRAGMA user_version")[0][0]
            if version > _LAST_SCHEMA_WITHOUT_TRANSCRIPTS or any(
                word in table for table in self.tables for word in ("transcript", "session", "event", "message")
            ):
                raise SourceError(
                    f"cannot read {self.path}: schema {version} has no transcript_events table; upgrade Throughline"
                )
            return Part([], None, True)
        end = self._end()  # first, so that what is written meanwhile is listed again
        changed = self._changed_between(bookmark[0], end) if bookmark and end else None
        if bookmark and changed is not None:
            sessions = {*changed, *bookmark[1], *(name.removeprefix("rows:") for name in also)}
            listed = self._last_rows(_THOSE_SESSIONS, orjson.dumps(sorted(sessions)).decode())
        else:
            listed = self._last_rows(_EVERY_SESSION)
        return Part(listed, end and [end, [one.session for one in newest_of(listed)]], changed is None)

    def archives(self, table: str, bookmark: list[Any] | None, also: list[str]) -> Part:
        """A bookmark is a time, and a digest of the archives from before it."""
        sort, at, further, named = _ARCHIVES[table]
        select = f"SELECT session_id, generation, archive_name, {at}{further} FROM {table}"

        def marked(before: int) -> list[Any]:
            query = f"SELECT group_concat(session_id || generation || {at}) FROM {table} WHERE {at} < ?"
            return [before, digest_of(self.rows(query, before))]

        if bookmark and bookmark == marked(bookmark[0]):
            query = f"{select} WHERE {at} >= ? UNION {select} WHERE {named}"
            rows = self.rows(query, bookmark[0], orjson.dumps(also).decode())
            return Part([sort(self, *row) for row in rows], bookmark, False)
        newest = self.rows(f"SELECT {at} FROM {table} ORDER BY {at} DESC LIMIT 1 OFFSET ?", NEWEST)
        bookmark = marked(newest[0][0]) if newest else None  # first, so that what is written meanwhile is listed again
        return Part([sort(self, *row) for row in self.rows(select)], bookmark, True)

    def _last_rows(self, sessions: str, *parameters: object) -> list[Transcript]:
        generation = f"(SELECT generation FROM {_REWRITES} WHERE session_id = id)" if _REWRITES in self.tables else "''"
        query = f"""{sessions} SELECT id, seq, created_at, {generation} FROM ids CROSS JOIN transcript_events
            ON session_id = id AND seq = (SELECT max(seq) FROM transcript_events WHERE session_id = id)"""
        return [
            EventRows(self, session, f"{mark}/{seq}/{at}", at if isinstance(at, int) else stamp_of(self.path)[1])
            for session, seq, at, mark in self.rows(query, *parameters)
        ]

    def _end(self) -> list[Any] | None:
        """Return the last rowid, what that row is, and the time of the last rewrite. Not every schema tells them."""
        if "updated_at" not in self.columns(_REWRITES) or not self.rows(_HAS_ROWIDS):
            return None
        query = f"""SELECT rowid, {_WHICH_ROW}, (SELECT coalesce(max(updated_at), 0) FROM {_REWRITES})
            FROM transcript_events ORDER BY rowid DESC LIMIT 1"""
        return next(map(list, self.rows(query)), None)

    def _changed_between(self, earlier: list[Any], end: list[Any]) -> list[str] | None:
        """SQLite gives a new row a higher number than any other, so all is well while the last one is still there."""
        rowid, which, rewritten_at = earlier
        if end[0] - rowid > _MOST_NEW_ROWS or rewritten_at > times.now():
            return None
        query = f"""SELECT session_id, rowid = ?1 AND {_WHICH_ROW} = ?2 FROM transcript_events WHERE rowid >= ?1
            UNION SELECT session_id, 0 FROM {_REWRITES} WHERE ?4 AND updated_at >= ?3"""
        rows = self.rows(query, rowid, which, rewritten_at, end[2] != rewritten_at)
        return [session for session, _ in rows] if any(still_there for _, still_there in rows) else None

    def listing(self, session: str) -> Listing:
        rows = self.rows(f"SELECT session_key FROM {self.windows} WHERE session_id = ?", session)
        key = str(rows[0][0] or "") if rows else ""
        if "session_nodes" in self.tables:
            query = "SELECT CAST(entry_json AS BLOB) FROM session_nodes WHERE session_key = ?"
            for (text,) in self.rows(query, key):
                try:
                    entry = orjson.loads(text)
                    internal = entry.get("delivery", {}).get("kind") == "internal"
                    operator = entry["createdVia"] == "operator" if "createdVia" in entry else internal
                    return Listing(key, session, str(entry.get("spawnedBy") or ""), operator)
                except (ValueError, AttributeError):  # the key alone gives the narrower view
                    break
        return Listing(key, session)

    def chat(self, reference: str) -> tuple[Address, bool] | None:
        if reference not in self._chats and "conversations" in self.tables:
            rows = self.rows("SELECT channel, peer_id, kind FROM conversations WHERE conversation_id = ?", reference)
            chats = [(addresses.exact(str(channel), str(peer)), kind != "direct") for channel, peer, kind in rows]
            self._chats[reference] = chats[0] if chats else None
        return self._chats.get(reference)
