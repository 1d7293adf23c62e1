"""Pick the messages out of a transcript's lines, and keep account of the lines that cannot be read."""

from collections.abc import Iterable, Iterator
from json import JSONDecodeError
from typing import Any

from xxhash import xxh3_64_intdigest

from throughline.errors import SourceError
from throughline.model import Json
from throughline.sources.entries import decode, decode_leniently, message_of, salvage, time_of
from throughline.sources.transcript import MAX_ENTRY_BYTES, OVERSIZED, Line, Mark, Transcript

WRONG_SHAPE = (AttributeError, KeyError, TypeError, ValueError, RecursionError, MemoryError)

_SUMMARIES = ("compaction", "branch_summary")
_OTHER_ENTRIES = (
    "session",
    "custom",
    "custom_message",
    "leaf",
    "reset",
    "label",
    "model_change",
    "thinking_level_change",
    *_SUMMARIES,
)
_MAX_FAULTS = 1000  # the rest are only counted
_UNKNOWN_PREAMBLE = 1  # more unknown entries than this, and no message, is a format that has changed


class Messages:
    def __init__(self, transcript: Transcript, done: int) -> None:
        """Lines up to position `done` have been read before, so their faults are not news."""
        self._transcript, self._done = transcript, done
        self.last: Line | None = None  # the last line that the caller has finished with
        self.summaries = 0
        self.faults: dict[Mark, str] = {}
        self._more_faults = 0
        self._repaired: int | None = None

    def read(self, lines: Iterable[Line]) -> Iterator[tuple[Line, int, Json | None]]:
        """Yield each message with its line and time. An unreadable line is yielded with no message."""
        understood = spoken = self._done >= 0
        unknown, missed = 0, False
        for line in lines:
            try:
                try:
                    entry = decode(line[1])
                except ValueError:
                    if not line[1].strip(b"\xef\xbb\xbf \t\r\n"):
                        continue
                    if self._transcript.growing and len((line[1] + b".").splitlines()) == 1:
                        break  # no line end yet: half written
                    entry = self._repair(line)
                message = message_of(entry)
            except WRONG_SHAPE as error:
                self.refuse(line, error)
                yield line, 0, None
            else:
                understood = understood or message is not None or entry.get("type") in _OTHER_ENTRIES
                if message is not None:
                    spoken = True
                    yield line, time_of(message.get("timestamp")) or time_of(entry.get("timestamp")), message
                else:
                    self.summaries += entry.get("type") in _SUMMARIES
                    if entry.get("type") not in _OTHER_ENTRIES:
                        unknown += 1
                        missed = missed or (
                            b'"assistant"' in line[1] and (b'"text"' in line[1] or b'"content"' in line[1])
                        )
            self.last = line
        if missed or (understood and not spoken and unknown > _UNKNOWN_PREAMBLE):
            raise SourceError(f"{self._transcript.locate()} has entries in a format unknown here: upgrade Throughline")
        if self.last and not understood:
            raise SourceError(
                f"cannot read {self._transcript.locate()}: it holds no OpenClaw transcript entry; "
                "save it as JSON Lines in UTF-8, upgrade Throughline, or move it away"
            )

    def refuse(self, line: Line, error: Exception) -> None:
        if line[0] <= self._done:
            return
        if len(self.faults) >= _MAX_FAULTS:
            self._more_faults += 1
            return
        if line[1].startswith(OVERSIZED):
            cause = f"is longer than the limit of {MAX_ENTRY_BYTES >> 20} MiB"
        elif isinstance(error, MemoryError):
            cause = "needs more memory than this process may have"
        else:
            cause = "is not valid JSON" if isinstance(error, JSONDecodeError) else "is not in the shape of an entry"
        self.faults[mark_of(line)] = cause

    def failure(self, reported: Iterable[Mark]) -> str | None:
        """Describe the faults in one line, less those that were reported before a rewrite moved them."""
        known = {fingerprint for _, fingerprint in reported}
        faults = [
            (position, cause) for (position, fingerprint), cause in self.faults.items() if fingerprint not in known
        ]
        if not faults:
            return None
        position, cause = faults[0]
        others = len(faults) - 1 + self._more_faults
        more = f", nor can {others} more be read" if others else ""
        return (
            f"{self._transcript.locate(position)} {cause}{more}; the rest is captured, and so is the line once mended"
        )

    def warning(self) -> str | None:
        if self._repaired is None:
            return None
        where = self._transcript.locate(self._repaired)
        return (
            f"{where} has invalid UTF-8 or a lone surrogate; it is captured with \ufffd there, so nothing need be done"
        )

    def _repair(self, line: Line) -> Any:
        entry, replaced = salvage(line[1])
        if replaced and line[0] > self._done and self._repaired is None:
            self._repaired = line[0]
        return entry


def mark_of(line: Line) -> Mark:
    return line[0], xxh3_64_intdigest(line[1].rstrip()) >> 12  # small enough for any reader of JSON


def line_at(transcript: Transcript, mark: Mark) -> bytes | None:
    """Return the marked line, unless it has changed."""
    line = next(transcript.lines(mark[0]), None)
    return line[1] if line and mark_of(line) == tuple(mark) else None


def header_of(line: bytes) -> tuple[str, int]:
    """Return the session id that a first line gives, and the time of the fork if the session is one."""
    try:
        header = decode_leniently(line)
        if header["type"] == "session":
            return str(header.get("id") or ""), time_of(header.get("timestamp")) if header.get("parentSession") else 0
    except WRONG_SHAPE:
        pass  # reported when it is read as an entry
    return "", 0
