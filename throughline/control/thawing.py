"""Turn a snapshot back into files, in a folder of any kind, and prove that they are right."""

import os
import tempfile
from collections.abc import Collection

from throughline.control import native
from throughline.control.snapshot import Copy, Snapshot, digest_of
from throughline.errors import ThroughlineError
from throughline.files import read_bytes, write_whole

STAGING = "staging-"


def restorable(snapshot: Snapshot, skipped: Collection[str] = ()) -> dict[str, Copy]:
    return {path: copy for path, copy in native.in_place(snapshot.files).items() if path not in skipped}


def write_out(snapshot: Snapshot, folder: str, skipped: Collection[str] = ()) -> list[str]:
    """What lies at a path already is left alone, for `differences` to judge. Return the files."""
    written = []
    for path, copy in restorable(snapshot, skipped).items():
        target = os.path.join(folder, path)
        if not os.path.lexists(target):
            os.makedirs(os.path.dirname(target), exist_ok=True)
            if copy.link:
                os.symlink(copy.link, target)
            else:
                write_whole(target, snapshot.content(path), durable=False)
        if os.path.islink(target):
            continue
        written.append(target)
        if os.stat(target).st_mtime_ns != copy.modified_ns:
            os.chmod(target, copy.mode)
            os.utime(target, ns=(copy.modified_ns, copy.modified_ns))
    return written


def differences(snapshot: Snapshot, folder: str, skipped: Collection[str] = ()) -> list[str]:
    """Read the folder back, and return the paths at which it is not the snapshot."""
    found = {path: _identity(os.path.join(folder, path)) for path in native.in_place(native.listing(folder))}
    wanted = {path: copy.link or copy.digest for path, copy in restorable(snapshot, skipped).items()}
    return sorted({path for path, _ in found.items() ^ wanted.items()}.difference(skipped))


def changed_behind_links(snapshot: Snapshot) -> list[str]:
    """A link comes back as a link. Return the files that no longer read as they did through it."""
    found = native.listing(snapshot.folder)
    return [
        path
        for path, copy in snapshot.files.items()
        if copy.digest
        and snapshot.is_linked(path)
        and not (path in found and snapshot.reads_as_copied(path, found[path]))
    ]


def rehearse(snapshot: Snapshot, beside: str, skipped: Collection[str] = ()) -> None:
    """Restore into a scratch folder. It lies in the workspace, as the files are private."""
    with tempfile.TemporaryDirectory(prefix=STAGING, dir=beside) as staged:
        write_out(snapshot, staged, skipped)
        wrong = [
            path
            for path, copy in restorable(snapshot, skipped).items()
            if (copy.link or copy.digest) != _identity(os.path.join(staged, path))
        ]
    if wrong:
        raise ThroughlineError(f"{wrong[0]} did not read back as written in {beside}: check that disk")


def _identity(path: str) -> str:
    return os.readlink(path) if os.path.islink(path) else digest_of(read_bytes(path))
