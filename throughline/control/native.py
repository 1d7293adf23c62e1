"""OpenClaw's native memory on disk: MEMORY.md, and the Markdown under memory/."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, TypeVar

MAIN_FILE, FOLDER = "MEMORY.md", "memory"
_Facts = TypeVar("_Facts")


class Found(NamedTuple):
    stamp: str  # changes whenever the content does
    link: str = ""
    size: int = -1  # negative for a link that leads to no file
    mode: int = 0
    modified_ns: int = 0


MISNAMED = Found("its name is not UTF-8")


def is_native(path: str) -> bool:
    """The path is relative to the agent's folder."""
    top, *below = path.split("/")
    if not below:
        return top.lower() == MAIN_FILE.lower()
    return top == FOLDER and path.lower().endswith(".md") and not any(part.startswith(".") for part in below)


def listing(folder: str) -> dict[str, Found]:
    """Opens no file. If memory/ is a link, it is listed besides the files behind it."""
    found = {}
    for path, entry in _entries(folder, "") if os.path.isdir(folder) else ():
        with suppress(FileNotFoundError):  # deleted meanwhile
            link = os.readlink(entry.path) if entry.is_symlink() else ""
            if (name := path + link) != name.encode(errors="replace").decode():
                found[path.encode(errors="replace").decode()] = MISNAMED
            elif os.path.isfile(entry.path) if link else entry.is_file():
                facts = entry.stat()
                stamp = f"{facts.st_ino} {facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns} {link}"
                found[path] = Found(stamp, link, facts.st_size, stat.S_IMODE(facts.st_mode), facts.st_mtime_ns)
            elif link:
                found[path] = Found(link, link)
    return found


def in_place(found: dict[str, _Facts]) -> dict[str, _Facts]:
    """Leave out what lies behind a linked memory/: those files are the user's own, and are never touched."""
    return {path: one for path, one in found.items() if "/" not in path} if FOLDER in found else found


def _entries(folder: str, prefix: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    for entry in list(os.scandir(folder)):
        path = prefix + entry.name
        if is_native(path) or (path == FOLDER and entry.is_symlink()):
            yield path, entry
        if prefix and not entry.name.startswith("."):
            descend = entry.is_dir(follow_symlinks=False)
        else:
            descend = path == FOLDER and os.path.isdir(entry.path)
        if descend:
            yield from _entries(entry.path, f"{path}/")
