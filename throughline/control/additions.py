"""Hand what the owner stored in the active period to native memory, as one block at the end of MEMORY.md."""

import os
from collections.abc import Collection

from throughline import times
from throughline.access import EVERYTHING
from throughline.config import Settings
from throughline.control import native
from throughline.control.adoption import adopted
from throughline.control.mirror import is_mirrored
from throughline.control.ownership import owners_own
from throughline.control.passages import passages_of
from throughline.control.shadow import Shadow
from throughline.files import read_bytes
from throughline.model import Json, Memory
from throughline.store import Selection
from throughline.their_files import write_theirs

HEADING = "Added while Throughline held the memory"
_CLOSING = b"<!-- /throughline additions -->"


def as_mirrored(memory: Memory) -> set[str]:
    """Return the passages that a memory makes in the block, once that is mirrored again."""
    return {passage.text for passage in passages_of(f"# {HEADING}\n{_line(memory)}")}


def export(shadow: Shadow, folder: str, settings: Settings, since: int, lost: Collection[str]) -> Json:
    """Add to the block whatever it lacks, the passages of the `lost` files too.

    Return the ids that it now holds, and the number of notes that are other people's and so stay out.
    """
    is_owners, whole = owners_own(shadow.workspace, settings), shadow.snapshot.damaged
    with shadow.store() as store:
        recent = Selection(EVERYTHING, since=since).with_any("type:note", "is:open")
        asked_for = list(filter(_was_asked_for, store.scan(recent)))
        memories = sorted(filter(is_owners, asked_for), key=lambda one: one.at)
        others = len(asked_for) - len(memories)
        mirrored = adopted(store).values() if lost else ()
        memories += [one for one in mirrored if whole or one.facts["source"] in lost]
    path = os.path.join(folder, native.MAIN_FILE)
    before = read_bytes(path) if os.path.exists(path) else b""
    opening = f"<!-- throughline additions of {shadow.agent} since {times.to_iso(since)} -->".encode()
    if (after := _extended(before, opening, [_line(memory).encode() for memory in memories])) != before:
        write_theirs(path, after)
    return {"additions": [memory.id for memory in memories], "left_in_store": others}


def _extended(text: bytes, opening: bytes, lines: list[bytes]) -> bytes:
    ending = b"\r\n" if b"\r\n" in text else b"\n"
    if opening not in text:
        block = [opening, f"# {HEADING}".encode(), b"", *lines, _CLOSING, b""]
        return text + ending.join([b""] * bool(text) + block) if lines else text
    head, _, rest = text.partition(opening)
    inside, closing, tail = rest.partition(_CLOSING)
    present = set(inside.splitlines())
    return head + opening + inside + b"".join(line + ending for line in lines if line not in present) + closing + tail


def _was_asked_for(memory: Memory) -> bool:
    """A promise that was only said is in the transcripts, like every other line."""
    return not is_mirrored(memory) and "line" not in memory.facts


def _line(memory: Memory) -> str:
    due = memory.facts.get("due")
    promise = f"To do{f' by {due}' if due else ''}: " if memory.type == "commitment" else ""
    return f"- {promise}{' '.join(memory.text.replace('<!--', '<! --').split())}"
