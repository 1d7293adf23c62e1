"""Copies of an agent's native files, each named by its SHA-256, and the manifest that says which is which.

A copy is written before the manifest names it, and deleted after it no longer does, so a crash leaves a whole one.
"""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

import orjson

from throughline.control import native
from throughline.errors import ThroughlineError, UsageError
from throughline.files import fsync_all, read_bytes, write_whole
from throughline.workspace import Workspace

VERSION = 1
LARGEST_FILE = 64 << 20
_CLOCK_TICK = 0.02  # a file written twice within one keeps its stamp


class Copy(NamedTuple):
    stamp: str
    link: str
    size: int
    mode: int
    modified_ns: int
    digest: str = ""  # none for a link that leads to no file
    snapshot: str = ""  # the digest of the snapshot that first held this content


class Changes(NamedTuple):
    added: int = 0
    changed: int = 0
    removed: int = 0
    read: int = 0
    problems: tuple[str, ...] = ()  # files that could not be copied
    warnings: tuple[str, ...] = ()


def digest_of(value: object) -> str:
    return sha256(value if isinstance(value, bytes) else orjson.dumps(value, tuple, orjson.OPT_SORT_KEYS)).hexdigest()


class Snapshot:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.path, self.copies = workspace.file("control/snapshot.json"), workspace.file("control/snapshot")
        self.folder = ""
        self.files: dict[str, Copy] = {}
        self.damaged = False
        self._sound: set[str] = set()  # the digests whose copies have been read, and were right
        try:
            saved = orjson.loads(read_bytes(self.path))
            if saved["version"] > VERSION:
                raise UsageError(f"{self.path} was written by a newer Throughline: upgrade to open it")
            self.folder, self.files = saved["folder"], {path: Copy(**copy) for path, copy in saved["files"].items()}
            if saved["seal"] != self._seal():
                raise ValueError(self.path)
        except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
            self.folder, self.files, self.damaged = "", {}, True

    @property
    def digest(self) -> str:
        return digest_of({path: (copy.digest, copy.link) for path, copy in self.files.items()})

    def content(self, path: str) -> bytes:
        copy = self._copy_of(digest := self.files[path].digest)
        if not os.path.exists(copy) or digest_of(data := read_bytes(copy)) != digest:
            self._sound.discard(digest)
            raise ThroughlineError(f"the copy of {path}, {copy}, is missing or altered")
        self._sound.add(digest)
        return data

    def sound_contents(self) -> Iterator[tuple[str, bytes]]:
        """Leave out what `faults` names."""
        for path, copy in self.files.items():
            if copy.digest:
                with suppress(ThroughlineError):
                    yield path, self.content(path)

    def faults(self) -> dict[str, str]:
        """Read every copy that this command has not found sound yet, and return what is wrong, by path."""
        faults = {"": f"{self.path} is missing or altered"} if self.damaged else {}
        for path, copy in self.files.items():
            if copy.digest and copy.digest not in self._sound:
                try:
                    self.content(path)
                except ThroughlineError as error:
                    faults[path] = str(error)
        return faults

    def require_whole(self) -> None:
        if faults := self.faults():
            raise ThroughlineError(
                f"{next(iter(faults.values()))}, so nothing was changed: restore it from a backup, "
                "or get the rest back with `throughline control restore --skip-damaged`"
            )

    def holds(self, path: str, found: native.Found) -> bool:
        """Whether a live file is the one that was copied. A link is itself, whatever has become of its target."""
        copy = self.files.get(path)
        if not copy or found.link or copy.link:
            return bool(copy and copy.link == found.link)
        return self.reads_as_copied(path, found)

    def reads_as_copied(self, path: str, found: native.Found) -> bool:
        copy = self.files[path]
        return found.size == copy.size and digest_of(read_bytes(os.path.join(self.folder, path))) == copy.digest

    def is_linked(self, path: str) -> bool:
        """Whether the file itself lies elsewhere, and is the user's to change."""
        return bool(self.files[path].link) or (native.FOLDER in self.files and "/" in path)

    def stale(self, found: dict[str, native.Found]) -> list[str]:
        """Return the paths whose stamps differ, or that only one side has."""
        changed = [path for path, one in found.items() if path not in self.files or self.files[path].stamp != one.stamp]
        return sorted([*changed, *(self.files.keys() - found.keys())])

    def follow(self, folder: str, *, thorough: bool = False) -> Changes:
        """Copy what has changed. To be thorough is to trust no stamp and no copy."""
        found, before = native.listing(folder), self.files
        due = sorted({*found, *before}) if thorough else self.stale(found)
        if not (due or thorough) and folder == self.folder:
            return Changes()
        os.makedirs(self.copies, mode=0o700, exist_ok=True)
        time.sleep(_CLOCK_TICK)
        files, problems, warnings, read = {path: before[path] for path in before if path in found}, [], [], 0
        for path in filter(found.__contains__, due):
            live = os.path.join(folder, path)
            try:
                data = read_native(live, found[path])
            except ThroughlineError as error:
                problems.append(str(error))
                continue
            files[path] = Copy(*found[path], "" if data is None else self._put(data))
            if data is not None:
                read += 1
                if data.decode(errors="replace").encode() != data:
                    warnings.append(f"{live} is not UTF-8, so some of its words cannot be found: save it as UTF-8")
        if not os.path.isdir(folder):
            warnings.append(f"{folder} does not exist, so nothing is mirrored: run this where the agent's files are")
        self.folder = folder
        self._save(files)
        both = before.keys() & files.keys()
        changed = sum(before[path].digest != files[path].digest for path in both)
        return Changes(len(files) - len(both), changed, len(before) - len(both), read, (*problems,), (*warnings,))

    def make_durable(self) -> None:
        """Copies are written without waiting for the disk, for as long as the originals are there."""
        fsync_all(map(self._copy_of, [*os.listdir(self.copies), "."] if os.path.isdir(self.copies) else ()))

    def mend(self) -> None:
        """A lost copy may lie at its live path again, as after a checkout."""
        found = native.listing(self.folder)
        for path in filter(found.__contains__, self.faults()):
            with suppress(ThroughlineError):
                data = read_native(os.path.join(self.folder, path), found[path])
                if digest_of(data) == self.files[path].digest:
                    self._put(data or b"", durable=True)

    def rewrite(self, contents: dict[str, bytes]) -> None:
        """Durably, as these may be the only copies."""
        digests = {path: self._put(data, durable=True) for path, data in contents.items()}
        changed = {path: self.files[path]._replace(digest=digests[path], size=len(contents[path])) for path in contents}
        self._save(self.files | changed)

    def _put(self, data: bytes, *, durable: bool = False) -> str:
        write_whole(self._copy_of(digest := digest_of(data)), data, durable=durable)
        return digest

    def _save(self, files: dict[str, Copy]) -> None:
        before, self.files = self.files, files
        digest = self.digest
        for path, copy in files.items():
            same = path in before and before[path].digest == copy.digest
            files[path] = copy._replace(snapshot=before[path].snapshot if same else digest)
        listed = {path: copy._asdict() for path, copy in files.items()}
        saved = {"version": VERSION, "folder": self.folder, "digest": digest, "seal": self._seal(), "files": listed}
        write_whole(self.path, orjson.dumps(saved))
        self.damaged = False
        for name in {*os.listdir(self.copies)} - {copy.digest for copy in files.values()}:
            os.remove(self._copy_of(name))

    def _seal(self) -> str:
        """Restore writes where the manifest says, so an edit to it must show."""
        return self._workspace.hasher(digest_of([self.folder, self.files]))

    def _copy_of(self, digest: str) -> str:
        return os.path.join(self.copies, digest)


def read_native(path: str, found: native.Found) -> bytes | None:
    if found is native.MISNAMED:
        raise ThroughlineError(f"the name of {path} is not UTF-8: rename it")
    if found.size > LARGEST_FILE:
        raise ThroughlineError(f"{path} is over the limit of {LARGEST_FILE >> 20} MB: split it, or move it away")
    try:
        return None if found.size < 0 else read_bytes(path)
    except OSError as error:
        raise ThroughlineError(f"cannot read {path}: {error.strerror}; check its owner and mode") from None
