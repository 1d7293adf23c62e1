"""Write the page to a place that the user names, which other people may share."""

import os
import sys
import tempfile
from pathlib import Path

from throughline.errors import ThroughlineError


def save(path: str, page: bytes) -> None:
    """Replace the file in one step with one of mode 0600. A link is followed, and a pipe or device is written to."""
    if path == "-":
        sys.stdout.buffer.write(page)
        sys.stdout.buffer.flush()
        return
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            Path(path).write_bytes(page)
        else:
            _replace(os.path.realpath(path), page)
    except OSError as error:
        raise ThroughlineError(f"cannot write {path}: {error.strerror}; name a file in a writable folder") from None


def _replace(path: str, page: bytes) -> None:
    # Not files.write_whole: no lock covers this folder, so the temporary name must be one that nobody can foresee.
    descriptor, partial = tempfile.mkstemp(dir=os.path.dirname(path), prefix=".timeline-")
    try:
        with open(descriptor, "wb") as file:
            file.write(page)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)
