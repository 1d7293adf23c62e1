"""Carry a forgetting into the control plane's copies of native memory, so that no restore brings it back."""

import glob
import os
import shutil
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext

from throughline.control import additions, adoption, freezing, passages
from throughline.control.mirror import FILE, identified, is_mirrored
from throughline.control.shadow import Shadow
from throughline.control.thawing import STAGING
from throughline.errors import ThroughlineError
from throughline.files import read_bytes, write_whole
from throughline.model import Memory
from throughline.recall.showing import citation
from throughline.store import Store
from throughline.workspace import Workspace


def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def twins_of(memories: Iterable[Memory], mirrored: list[Memory]) -> list[Memory]:
    """Return the passages that repeat those memories: in their own file, or as a restore added them."""
    asked_for = [memory for memory in memories if "author" in (memory.detail or {})] if mirrored else []
    added = {text for memory in asked_for for text in additions.as_mirrored(memory)}
    repeated = {_place(memory) for memory in asked_for if is_mirrored(memory)}
    return [note for note in mirrored if note.text in added or _place(note) in repeated]


class NativeCopies:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._shadow = workspace, Shadow.of(workspace)

    def locked(self) -> AbstractContextManager[None]:
        if self._shadow and (unfinished := self._shadow.journal().unfinished):
            raise ThroughlineError(f"nothing was forgotten, as {unfinished}")
        return self._shadow.locked() if self._shadow else nullcontext()

    def notes(self) -> list[Memory]:
        if not (self._shadow and os.path.exists(self._workspace.file(FILE))):
            return []
        with self._shadow.mirror() as mirror:
            return mirror.notes()

    def erase(self, memories: Sequence[Memory], store: Store, matching: str | None) -> str:
        """Call it once their tombstones are in the store. Return where the text still is, in OpenClaw's own files."""
        ids, text = {memory.id for memory in memories}, folded(matching or "")
        for staged in glob.glob(f"{glob.escape(self._workspace.file('control'))}/{STAGING}*"):
            shutil.rmtree(staged)
        live: list[str] = []
        for path, place in freezing.evidence(self._workspace):
            if (rest := self._without(path, data := read_bytes(place), ids, text)) != data:
                write_whole(place, rest)
                live += self._still_live(path, ids)
        if shadow := self._shadow:
            with shadow.mirror() as mirror:
                gone = [note.detail or {} for note in mirror.get(ids)]
                if not shadow.is_frozen:
                    live += map(citation, gone)
                elif gone:
                    copies = {path: shadow.snapshot.content(path) for path in {detail["source"] for detail in gone}}
                    shadow.snapshot.rewrite({path: self._without(path, copies[path], ids, text) for path in copies})
                    shadow.chain.add("snapshot.redacted", snapshot=shadow.snapshot.digest)
                    live += filter(shadow.snapshot.is_linked, copies)
                with mirror.transaction():
                    mirror.remove(ids)
                    mirror.take(shadow.snapshot, mirror.behind(shadow.snapshot), store.retired)
                mirror.tidy(erase=True)
            if shadow.is_frozen and gone:
                adoption.adopt(shadow)  # what is left of a long paragraph may be cut differently
        places = sorted(set(live))
        named = ", ".join(places[:10]) + f" and {len(places) - 10} more" * (len(places) > 10)
        return f"the agent's own files still hold it, at {named}: delete it there, then `memory sync`" if live else ""

    def _still_live(self, path: str, ids: Collection[str]) -> list[str]:
        live = os.path.join(self._shadow.snapshot.folder, path) if self._shadow else ""
        data = read_bytes(live) if os.path.isfile(live) else b""
        return [path] if self._without(path, data, ids, "") != data else []

    def _without(self, path: str, data: bytes, ids: Collection[str], matching: str) -> bytes:
        text = passages.decoded(data)
        cut = {one.start: one for name, one in identified(self._workspace, path, text).items() if name in ids}
        if matching and cut:
            cut = {one.start: one for one in passages.headings_of(text) if matching in folded(one.text)} | cut
        return passages.without(text, list(cut.values())).encode(errors="surrogateescape")


def _place(note: Memory) -> tuple[str, str]:
    return (note.detail or {})["source"], note.text
