"""The contract between a transcript's storage and its reader."""

from __future__ import annotations

import io
import marshal
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from math import inf
from operator import attrgetter
from types import ModuleType
from typing import IO, Any, NamedTuple

from xxhash import xxh3_128_hexdigest

from throughline.errors import SourceError
from throughline.model import Address

MAX_ENTRY_BYTES = 32 << 20
_MAX_EXPANSION = 500  # beyond two entries of the largest size
NEWEST = 8  # transcripts that a listing has even if they are unchanged, as others may repeat their secrets
OVERSIZED = b"\0oversized"  # stands in for an entry past the limit
Line = tuple[int, bytes]  # position, JSON
Mark = tuple[int, int]  # an entry's position and fingerprint


class Listing(NamedTuple):
    """What OpenClaw's index says about a session."""

    key: str = ""
    session: str = ""
    spawned_by: str = ""
    operator: bool = False  # opened from OpenClaw's own command line or web page


class Part(NamedTuple):
    """What one folder or table has listed."""

    transcripts: Sequence[Transcript]
    bookmark: list[Any] | None  # given this, the next listing may leave out what has not changed
    complete: bool


class Transcript(ABC):
    """Making one costs no I/O beyond its listing. Every method may raise SourceError."""

    __slots__ = ()

    name: str  # unique for the agent, and free of private data
    stamp: str  # changes whenever the content does
    modified: int

    @property
    @abstractmethod
    def session(self) -> str:
        """The session id as far as the name tells."""

    @property
    def former_name(self) -> str:
        """The name that it had before it was archived."""
        return self.name

    @property
    def growing(self) -> bool:
        """Whether the last line may be half written."""
        return False

    @abstractmethod
    def listing(self) -> Listing: ...

    @abstractmethod
    def lines(self, start: int) -> Iterator[Line]:
        """Yield the entries from a position on, in rising order of position."""

    @abstractmethod
    def may_extend(self, stamp: str) -> bool:
        """Whether the content can be what it was at that stamp, with only appends since."""

    @abstractmethod
    def locate(self, position: int | None = None) -> str:
        """Say where the transcript, or an entry of it, is to be found."""

    def chat(self, reference: str) -> tuple[Address, bool] | None:
        """Resolve a message's conversationRef to its address, and whether that is a group."""
        return None


def digest_of(value: Any) -> str:
    return xxh3_128_hexdigest(marshal.dumps(value, 2))  # version 2 writes equal values as equal bytes


def newest_of(transcripts: Iterable[Transcript]) -> list[Transcript]:
    return sorted(transcripts, key=attrgetter("modified"))[-NEWEST:]


def read_lines(stream: IO[bytes], position: int, most: float = inf) -> Iterator[Line]:
    """Split a stream that stands at `position`, holding one permitted entry at a time. Raises past `most` bytes."""
    read = partial(stream.readline, MAX_ENTRY_BYTES)
    for line in iter(read, b""):
        size = len(line)
        if size == MAX_ENTRY_BYTES and not line.endswith(b"\n"):
            while line and not line.endswith(b"\n") and position + size <= most:
                line = read()
                size += len(line)
            line = OVERSIZED + line[-1:]
        if position + size > most:
            raise OverflowError
        yield position, line
        position += size


def unpacked_lines(source: str | bytes, start: int, where: str) -> Iterator[Line]:
    """Read a zstd archive, given as a path or as its bytes."""
    try:
        size = len(source) if isinstance(source, bytes) else os.path.getsize(source)
        with zstd().open(io.BytesIO(source) if isinstance(source, bytes) else source) as stream:
            stream.seek(start)
            yield from read_lines(stream, start, 2 * MAX_ENTRY_BYTES + _MAX_EXPANSION * size)
    except OSError as error:
        raise SourceError(f"cannot read {error.filename}: {error.strerror}; restore it, or check its mode") from None
    except (EOFError, zstd().ZstdError):
        raise SourceError(f"the archive {where} is damaged or cut short: restore it, or move it away") from None
    except OverflowError:
        raise SourceError(
            f"the archive {where} expands to more than {_MAX_EXPANSION} times its size: move it away, "
            "or unpack it and give it to `throughline capture-session`"
        ) from None


def zstd() -> ModuleType:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd
