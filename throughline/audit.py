"""The audit chain: what was imported, stored, forgotten and switched, as ids and digests, never as text.

Each entry holds the hash of the one before, under the workspace's key. A signed head names the last entry, so that
cutting the end off shows too.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b
from typing import NamedTuple

import orjson

from throughline import times
from throughline.errors import UsageError
from throughline.files import locked, open_private, private_folder, read_bytes, write_whole
from throughline.model import Json
from throughline.workspace import Workspace

VERSION = 1


class Link(NamedTuple):
    number: int = 0
    hash: str = ""


class Chain:
    def __init__(self, workspace: Workspace) -> None:
        self.folder, self._key = workspace.file("audit"), workspace.check_key()
        self._log, self._head = (os.path.join(self.folder, name) for name in ("log.jsonl", "head.json"))

    def digest(self, text: str) -> str:
        """Keyed, so that a guess at forgotten text cannot be confirmed from the log."""
        return self._hash(text.encode(errors="replace"))

    def add(self, event: str, **facts: object) -> Link:
        """Works on a broken chain too, and never mends it."""
        private_folder(self.folder)
        with locked(os.path.join(self.folder, "lock")), open(self._log, "a+b", opener=open_private) as log:
            last, size = self._read_head()
            log.seek(size)
            for line in log:  # what a crash left after the head was last written
                if not line.endswith(b"\n"):
                    log.truncate(size)
                last, size = self._following(last, line) or last, size + len(line)
            entry = {"number": last.number + 1, "at": times.to_iso(times.now()), "event": event, **facts}
            link = Link(last.number + 1, self._hash(orjson.dumps(entry := entry | {"previous": last.hash})))
            log.write(orjson.dumps(entry | {"hash": link.hash}, option=orjson.OPT_APPEND_NEWLINE))
            log.flush()
            os.fsync(log.fileno())
            head = {"version": VERSION, **link._asdict(), "size": log.tell(), "seal": self._seal(link)}
            write_whole(self._head, orjson.dumps(head))
        return link

    def last(self) -> Link:
        return self._read_head()[0]

    def mentioning(self, text: str) -> Iterator[Json]:
        for line in self._lines():
            with suppress(orjson.JSONDecodeError):
                if text.encode() in line:
                    yield orjson.loads(line)

    def fault(self, anchor: Link | None = None) -> str | None:
        """Say where the chain breaks. `anchor` is a link that was noted elsewhere, and must be in it."""
        head, last = self.last(), Link()
        wanted = {link for link in (head, anchor) if link and link.number}
        for number, line in enumerate(self._lines(), 1):
            if not line.endswith(b"\n"):
                break  # if the head counts it, that shows below
            if not (following := self._following(last, line)):
                return f"line {number} of {self._log} is not entry {number} as it was written"
            wanted.discard(last := following)
        if wanted:
            return f"{self._log} lacks entry {max(wanted).number}: it was cut short or replaced"
        # The head is written after the entry, so a crash can leave the first without one.
        return f"{self._head} is missing or altered" if last.number > 1 and not self.last().number else None

    def _lines(self) -> Iterator[bytes]:
        with suppress(FileNotFoundError), open(self._log, "rb") as log:
            yield from log

    def _following(self, last: Link, line: bytes) -> Link | None:
        body, _, claimed = line.rpartition(b',"hash":"')
        digest = self._hash(body + b"}")
        chained = claimed == f'{digest}"}}\n'.encode() and body.endswith(f'"previous":"{last.hash}"'.encode())
        return Link(last.number + 1, digest) if chained else None

    def _read_head(self) -> tuple[Link, int]:
        """Without a sound head the next entry begins anew, so the log's own end is never taken on trust."""
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            head = orjson.loads(read_bytes(self._head))
            if head["version"] > VERSION:
                raise UsageError(f"{self._log} was written by a newer Throughline: upgrade to open it")
            if head["seal"] == self._seal(link := Link(head["number"], head["hash"])):
                return link, max(0, int(head["size"]))
        entries = sum(1 for _ in self._lines())
        return Link(), os.path.getsize(self._log) if entries > 1 else 0

    def _seal(self, link: Link) -> str:
        return self.digest(f"head {link.number} {link.hash}")

    def _hash(self, data: bytes) -> str:
        return blake2b(data, key=self._key, digest_size=32, person=b"audit").hexdigest()
