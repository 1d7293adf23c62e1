"""Change a file that is the user's and not ours, so that it stays theirs."""

import os
import stat
from contextlib import suppress


def write_theirs(path: str, data: bytes, *, new_mode: int = 0o600) -> None:
    """Replace the content in one step. A link, the mode and, where that is allowed, the owner are kept."""
    path = os.path.realpath(path)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    old = os.stat(path) if os.path.exists(path) else None
    if old and old.st_nlink > 1:  # replacing it would part it from its other names
        with open(path, "wb") as file:
            file.write(data)
        return
    partial = f"{path}.throughline-partial"
    try:
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW, new_mode)) as file:
            if old:
                with suppress(PermissionError):
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(partial)
