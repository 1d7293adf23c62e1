"""Transcripts in files: live, archived or compressed, with or without a sessions.json."""

import os
import re
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import IO, Any, NamedTuple

import orjson

from throughline.errors import SourceError
from throughline.files import read_bytes
from throughline.model import Json
from throughline.sources.loose import items, section
from throughline.sources.transcript import (
    MAX_ENTRY_BYTES,
    NEWEST,
    Line,
    Listing,
    Part,
    Transcript,
    digest_of,
    read_lines,
    unpacked_lines,
)

_BUFFER = 1 << 18
_LIKELY_TO_GROW = 32  # the newest files; a write to any other costs one whole listing


class Survey(NamedTuple):
    files: list[tuple[str, int, int, int]]  # each transcript's name, inode, size and time in nanoseconds
    problems: list[str]


class SessionFolder:
    def __init__(self, index_path: str) -> None:
        self.index_path = index_path
        self.path = os.path.dirname(index_path)

    @cached_property
    def survey(self) -> Survey:
        """This is all that an idle run does for a transcript."""
        survey = Survey([], [])
        try:
            descriptor = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
            try:
                self._look_at(os.listdir(descriptor), descriptor, survey)
            finally:
                os.close(descriptor)
        except FileNotFoundError:
            pass
        except OSError as error:
            survey.problems.append(f"cannot list {self.path}: {error.strerror}; run as OpenClaw's user")
        return survey

    def _look_at(self, names: list[str], folder: int, survey: Survey) -> None:
        """Through the folder's descriptor, a file is reached without another walk down the path."""
        files, problems = survey
        for name in names:
            if (name.endswith(".jsonl") and name.count(".") == 1) or _is_transcript(name):
                try:
                    name.encode()  # a cursor could not hold a name that fails this
                    status = os.stat(name, dir_fd=folder)
                except FileNotFoundError:  # archived since the listing; the next run finds the new name
                    continue
                except UnicodeError:
                    problems.append(f"the name of {name!a} in {self.path} is not UTF-8: rename the file")
                except OSError as error:
                    path = os.path.join(self.path, name)
                    problems.append(f"cannot read {path}: {error.strerror}; mend it, or move it away")
                else:
                    files.append((name, status.st_ino, status.st_size, status.st_mtime_ns))

    def transcripts(self, bookmark: list[Any] | None, also: Collection[str]) -> Part:
        """A bookmark is a time, and a digest of the files that were last written before it."""
        files = self.survey.files
        if bookmark and bookmark == self._bookmark(since := bookmark[0]):
            newer = [TranscriptFile(self, *file) for file in files if file[3] >= since or file[0] in also]
            if len(newer) >= NEWEST:
                return Part(newer, bookmark, len(newer) == len(files))
        written = sorted(file[3] for file in files)[-_LIKELY_TO_GROW:]
        return Part(
            [TranscriptFile(self, *file) for file in files], self._bookmark(written[0]) if files else None, True
        )

    def _bookmark(self, before: int) -> list[Any]:
        return [before, digest_of([file for file in self.survey.files if file[3] < before])]

    def listing(self, name: str) -> Listing | None:
        """Look up a file's name or a session's id. A damaged index is fatal, as it tells a turn's audience."""
        if not (found := self._index.get(name)):
            return None
        key, entry = found
        session = str(entry.get("sessionId") or "")
        if name != session and name in map(str, items(entry.get("usageFamilySessionIds"))):
            session = name
        operator = section(entry, "origin").get("provider") == "webchat"
        return Listing(key, session, str(entry.get("spawnedBy") or ""), operator)

    @cached_property
    def _index(self) -> dict[str, tuple[str, Json]]:
        try:
            entries = orjson.loads(read_bytes(self.index_path).decode("utf-8-sig")).items()
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise SourceError(f"cannot read {self.index_path}: {error.strerror}; check its owner and mode") from None
        except (ValueError, AttributeError):
            raise SourceError(f"{self.index_path} is not a JSON object: restore it, or run `openclaw doctor`") from None
        index = {}
        for found in entries:
            if isinstance(entry := found[1], dict):
                for earlier in items(entry.get("usageFamilySessionIds")):
                    index[str(earlier)] = found
                index[str(entry.get("sessionId") or "")] = found
                if file := entry.get("sessionFile"):
                    index[os.path.basename(str(file))] = found
        return index


class TranscriptFile(Transcript):
    __slots__ = ("folder", "modified", "name", "stamp")

    def __init__(self, folder: SessionFolder, name: str, inode: int, size: int, written_ns: int) -> None:
        self.folder = folder
        self.name = name
        self.stamp = f"{inode}:{size}:{written_ns}"
        self.modified = written_ns // 1_000_000

    @property
    def path(self) -> str:
        return os.path.join(self.folder.path, self.name)

    @property
    def former_name(self) -> str:
        return self.name[: self.name.lower().find(".jsonl") + len(".jsonl")]

    @property
    def session(self) -> str:
        return re.sub(r"^\d{4}-\d\d-\d\dT[\d-]+Z_|(-topic-.*|\.checkpoint\..*)?\.\w+$", "", self.former_name)

    @property
    def growing(self) -> bool:
        return self.name == self.former_name

    def listing(self) -> Listing:
        listing = self.folder.listing(self.former_name) or self.folder.listing(self.session)
        return listing or Listing(self._key_in_trajectory(), self.session if ".checkpoint." in self.name else "")

    def lines(self, start: int) -> Iterator[Line]:
        if self.name.endswith(".zst"):
            yield from unpacked_lines(self.path, start, self.path)
            return
        try:
            with open(self.path, "rb", _BUFFER) as stream:
                stream.seek(start)
                yield from read_lines(stream, start)
        except OSError as error:
            raise SourceError(f"cannot read {self.path}: {error.strerror}; check its owner and mode") from None

    def may_extend(self, stamp: str) -> bool:
        if stamp.count(":") != 2:
            return False
        (inode, size, _), (old_inode, old_size, _) = self.stamp.split(":"), stamp.split(":")
        return stamp == self.stamp or (inode == old_inode and int(size) > int(old_size))

    def locate(self, position: int | None = None) -> str:
        if position is None:
            return self.path
        number = next((number for number, line in enumerate(self.lines(0), 1) if line[0] >= position), 1)
        return f"{self.path} line {number}"

    def _key_in_trajectory(self) -> str:
        """The index forgets a reset session and a job's earlier runs; the trace beside them still has the key."""
        try:
            with open(os.path.join(self.folder.path, f"{self.session}.trajectory.jsonl"), "rb") as trace:
                return str(section(orjson.loads(trace.readline(MAX_ENTRY_BYTES))).get("sessionKey") or "")
        except (OSError, ValueError):
            return ""


class TranscriptStream(Transcript):
    """A transcript handed over on the command line. It can be read once."""

    def __init__(self, stream: IO[bytes], label: str, listing: Listing) -> None:
        self.name, self.stamp, self.modified = label, "", 0
        self._stream, self._listing = stream, listing

    @property
    def session(self) -> str:
        return os.path.basename(self.name).partition(".")[0]

    @property
    def growing(self) -> bool:
        return True

    def listing(self) -> Listing:
        return self._listing

    def lines(self, start: int) -> Iterator[Line]:
        return ((number, line) for number, (_, line) in enumerate(read_lines(self._stream, 0), 1))

    def may_extend(self, stamp: str) -> bool:
        return False

    def locate(self, position: int | None = None) -> str:
        return self.name if position is None else f"{self.name} line {position}"


def _is_transcript(name: str) -> bool:
    stem, found, suffix = name.lower().partition(".jsonl")
    if not found or stem.endswith((".trajectory", ".acp-stream")) or name.startswith("._"):
        return False
    return suffix in ("", ".zst") or (suffix.startswith((".reset.", ".deleted.")) and not suffix.endswith(".tmp"))
