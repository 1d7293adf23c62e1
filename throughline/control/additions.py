"""Hand what the owner stored in the active period to native memory, as one block at the end of MEMORY.md."""

import os
import stat
from collections.abc import Collection

from throughline import times
from throughline.access import EVERYTHING
from throughline.config import Settings
from throughline.control import native
from throughline.control.mirror import NATIVE, is_mirrored
from throughline.control.ownership import owners_own
from throughline.control.passages import passages_of
from throughline.control.shadow import Shadow
from throughline.files import read_bytes, write_whole
from throughline.model import Memory
from throughline.store import Selection

HEADING = "Added while Throughline held the memory"


def as_mirrored(memory: Memory) -> set[str]:
    """Return the passages that a memory makes in the block, once that is mirrored again."""
    return {passage.text for passage in passages_of(f"# {HEADING}\n{_line(memory)}")}


def export(shadow: Shadow, folder: str, settings: Settings, since: int, lost: Collection[str]) -> list[str]:
    """Return the ids in the block, which is written only once. It also has the passages of the `lost` files."""
    is_owners = owners_own(shadow.workspace, settings)
    with shadow.store() as store:
        asked_for = store.scan(Selection(EVERYTHING, since=since).with_any("type:note", "is:open"))
        memories = sorted((one for one in asked_for if _belongs(one) and is_owners(one)), key=lambda one: one.at)
        native_notes = store.scan(Selection(EVERYTHING).with_any(f"label:{NATIVE}")) if lost else ()
        whole = shadow.snapshot.damaged
        memories += [
            one for one in native_notes if is_mirrored(one) and (whole or (one.detail or {})["source"] in lost)
        ]
    # The name on disk may be in lower case.
    name = min((path for path in native.listing(folder) if path.lower() == "memory.md"), default=native.MAIN_FILE)
    path = os.path.realpath(os.path.join(folder, name))
    before = read_bytes(path) if os.path.exists(path) else b""
    opening = f"<!-- throughline additions of {shadow.agent} since {times.to_iso(since)} -->"
    if memories and opening.encode() not in before:
        lines = [opening, f"# {HEADING}", "", *map(_line, memories), "<!-- /throughline additions -->", ""]
        ending = "\r\n" if b"\r\n" in before else "\n"
        os.makedirs(os.path.dirname(path), exist_ok=True)
        mode = stat.S_IMODE(os.stat(path).st_mode) if before else 0o600
        write_whole(path, before + ending.join([""] * bool(before) + lines).encode())
        os.chmod(path, mode)
    return [memory.id for memory in memories]


def _belongs(memory: Memory) -> bool:
    """A promise that was only said is in the transcripts, like every other line."""
    return not is_mirrored(memory) and "line" not in (memory.detail or {})


def _line(memory: Memory) -> str:
    due = (memory.detail or {}).get("due")
    promise = f"To do{f' by {due}' if due else ''}: " if memory.type == "commitment" else ""
    return f"- {promise}{' '.join(memory.text.replace('<!--', '<! --').split())}"
