"""Folders for what must reach neither another user nor a git repository that the workspace lies in."""

import os
from collections.abc import Iterable

from throughline.files import open_private


def private_folder(path: str) -> None:
    if not os.path.exists(ignore := os.path.join(path, ".gitignore")):
        os.makedirs(path, mode=0o700, exist_ok=True)
        with open(ignore, "w", opener=open_private) as file:
            file.write("*\n")


def fsync_all(paths: Iterable[str]) -> None:
    """Waiting once all are written is many times faster than waiting for each."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
