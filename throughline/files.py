"""Private files that survive a crash, and locks that a crash releases."""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from throughline.errors import Busy


def open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def read_bytes(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def write_whole(path: str, data: bytes, *, durable: bool = True) -> None:
    """Replace a file in one step. If durable, the new content survives a power cut once this returns.

    The caller holds a lock that covers the path, or has chosen a name that is its own.
    """
    partial = f"{path}.partial"
    with open(partial, "wb", opener=open_private) as file:
        file.write(data)
        file.flush()
        if durable:
            os.fsync(file.fileno())
    os.replace(partial, path)
    if durable:
        fsync_all([os.path.dirname(path)])


@contextmanager
def locked(path: str, *, busy: str | None = None) -> Iterator[None]:
    """Hold an exclusive lock. Given a `busy` message, raise it instead of waiting."""
    with open(path, "ab", opener=open_private) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (fcntl.LOCK_NB if busy else 0))
        except BlockingIOError:
            raise Busy(busy) from None
        yield


def private_folder(path: str) -> None:
    """For what must reach neither another user nor a git repository that the workspace lies in."""
    if not os.path.exists(ignore := os.path.join(path, ".gitignore")):
        os.makedirs(path, mode=0o700, exist_ok=True)
        with open(ignore, "w", opener=open_private) as file:
            file.write("*\n")


def fsync_all(paths: Iterable[str]) -> None:
    """Files or folders. Waiting once all are written is many times faster than waiting for each."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
