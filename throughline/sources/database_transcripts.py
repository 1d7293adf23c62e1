"""Read a transcript out of an agent's database: live rows, the archive of a deleted session, or cold storage."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from throughline.errors import SourceError
from throughline.model import Address
from throughline.sources.entries import decode
from throughline.sources.readonly import TooLong
from throughline.sources.transcript import (
    MAX_ENTRY_BYTES,
    OVERSIZED,
    Line,
    Listing,
    Transcript,
    read_lines,
    unpacked_lines,
    zstd,
)

if TYPE_CHECKING:
    from throughline.sources.database import AgentDatabase

_PAGE = 64
_LONGEST_IN_PAGE = 1 << 20  # longer rows are fetched one at a time
_STAND_IN = "SELECT seq, ?, NULL FROM transcript_events WHERE session_id = ? AND seq >= ? ORDER BY seq LIMIT 1"


class _Stored(Transcript):
    __slots__ = ("_session", "database", "modified", "name", "stamp")

    def __init__(self, database: AgentDatabase, session: str, stamp: str, modified: int) -> None:
        self.database, self._session, self.stamp, self.modified = database, session, stamp, modified
        self.name = f"rows:{session}"

    @property
    def session(self) -> str:
        return self._session

    @property
    def former_name(self) -> str:
        return f"rows:{self.session}"

    def listing(self) -> Listing:
        return self.database.listing(self.session)

    def may_extend(self, stamp: str) -> bool:
        return stamp.partition("/")[0] == self.stamp.partition("/")[0]

    def locate(self, position: int | None = None) -> str:
        return f"{self.database.path} session {self.session}" + ("" if position is None else f" entry {position}")

    def chat(self, reference: str) -> tuple[Address, bool] | None:
        return self.database.chat(reference)


class EventRows(_Stored):
    __slots__ = ()

    def lines(self, start: int) -> Iterator[Line]:
        query = f"""SELECT seq, CAST(event_json AS BLOB), {"event_zstd" if self.database.compresses else "NULL"}
            FROM transcript_events WHERE session_id = ? AND seq >= ? ORDER BY seq LIMIT ?"""
        singly = 1  # a cursor's check wants one row only
        while True:
            size, singly = 1 if singly > 0 else _PAGE, singly - 1
            try:
                longest = MAX_ENTRY_BYTES if size == 1 else _LONGEST_IN_PAGE
                page = self.database.rows(query, self.session, start, size, longest=longest)
            except TooLong:
                if size > 1:
                    singly = _PAGE
                    continue
                page = self.database.rows(_STAND_IN, OVERSIZED, self.session, start)
            for seq, text, packed in page:
                if text is None and packed is None:
                    raise SourceError(f"{self.locate(seq)} is stored in a way unknown here: upgrade Throughline")
                line = _decompress(packed) if text is None else text
                yield seq, line if len(line) <= MAX_ENTRY_BYTES else OVERSIZED
            if len(page) < size:
                return
            start = page[-1][0] + 1


class ArchiveBlob(_Stored):
    def __init__(self, database: AgentDatabase, session: str, generation: str, file: str, at: int, key: str) -> None:
        super().__init__(database, session, f"archive {generation}", at)
        self.name, self._generation, self._key = file, generation, key

    def listing(self) -> Listing:
        return Listing(self._key, self.session)

    def lines(self, start: int) -> Iterator[Line]:
        query = "SELECT encoding, archive_blob FROM session_transcript_archives WHERE session_id = ? AND generation = ?"
        for encoding, blob in self.database.rows(query, self.session, self._generation):
            if encoding == "zstd":
                yield from unpacked_lines(blob, start, self.locate())
            else:
                yield from read_lines(io.BytesIO(blob[start:]), start)


class ColdArchive(_Stored):
    """An idle session's rows, wrapped and moved out of the table."""

    def __init__(self, database: AgentDatabase, session: str, generation: str, file: str, at: int) -> None:
        # A session that wakes, grows and goes cold again keeps its generation.
        super().__init__(database, session, f"{generation}/cold/{at}", at)
        self.name, self._file = f"cold:{session}", os.path.basename(file)

    def lines(self, start: int) -> Iterator[Line]:
        query = "SELECT archive_blob FROM session_transcript_cold_archives WHERE session_id = ?"
        for (blob,) in self.database.rows(query, self.session):
            source = blob or os.path.join(self.database.sessions_folder, "cold", self._file)
            seq = -1
            for _, line in unpacked_lines(source, 0, self.locate()):
                try:
                    if line.startswith(OVERSIZED):  # its number cannot be read, but follows the last
                        seq, entry = seq + 1, OVERSIZED
                    elif (record := decode(line))["kind"] == "event":
                        seq, entry = record["row"]["seq"], record["row"]["event_json"].encode()
                    else:
                        continue
                    if seq >= start:
                        yield seq, entry
                except (ValueError, KeyError, TypeError, AttributeError):
                    raise SourceError(
                        f"the cold archive of {self.locate()} is in an unknown format: upgrade Throughline"
                    ) from None


def _decompress(packed: bytes) -> bytes:
    """Return a damaged frame as it is, to be reported like any entry that is not JSON."""
    try:
        text: bytes = zstd().ZstdDecompressor().decompress(packed, MAX_ENTRY_BYTES + 1)
    except zstd().ZstdError:
        return packed
    return text or packed
