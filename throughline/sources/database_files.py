"""Tell from a SQLite database's files whether it has been written to, without opening it as a database."""

import os

from throughline import times

_COARSEST_CLOCK = 2000  # ms; two writes within one tick of a file system's clock leave the same time
_WAL_INDEX_HEADER = 48  # bytes; it counts commits, and readers leave it alone


def stamp_of(database: str) -> tuple[str, int]:
    """Return a mark that any write changes, and the time of the last write. Writes land in the WAL first."""
    marks, latest = [], 0
    for path in (database, f"{database}-wal"):
        try:
            status = os.stat(path)
        except FileNotFoundError:
            continue
        marks.append(f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}")
        latest = max(latest, status.st_mtime_ns // 1_000_000)
    return " ".join(marks), latest


def settled_stamp_of(database: str) -> str | None:
    """Return a mark that the next commit is sure to change, or None if the last write is too recent for that.

    Closing a file releases the process's locks on it, so no connection to the database may be open.
    """
    stamp, written = stamp_of(database)
    if times.now() - written < _COARSEST_CLOCK:
        return None
    try:  # a commit shows only once it is counted here, which a slow disk can delay long after its write
        with open(f"{database}-shm", "rb", buffering=0) as index:
            return f"{stamp} {index.read(_WAL_INDEX_HEADER).hex()}"
    except FileNotFoundError:
        return stamp
    except OSError:
        return None
