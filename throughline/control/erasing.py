"""Carry a forgetting into the control plane's copies of native memory, so that no restore brings it back."""

import glob
import os
import shutil
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext

from throughline.control import additions, adoption, freezing, passages
from throughline.control.mirror import FILE, identified, is_mirrored, notes_of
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
    asked_for = [memory for memory in memories if "author" in memory.facts] if mirrored else []
    added = {text for memory in asked_for for text in additions.as_mirrored(memory)}
    repeated = {_place(memory) for memory in asked_for if is_mirrored(memory)}
    return [note for note in mirrored if note.text in added or _place(note) in repeated]


def left_unmasked(masked: Iterable[Memory]) -> str:
    """The files are the user's own text, which a restore must give back whatever a rule takes for a secret."""
    places = [citation(memory.facts) for memory in masked if "source" in memory.facts]
    remedy = "`forget` those passages to erase them there"
    return f"the copies of the native files are not masked, at {_listed(places)}: {remedy}" if places else ""


class NativeCopies:
    """For one search or one forgetting, as it reads the snapshot once."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._shadow = workspace, Shadow.of(workspace)

    def locked(self) -> AbstractContextManager[None]:
        if self._shadow and (unfinished := self._shadow.journal().unfinished):
            raise ThroughlineError(f"nothing was forgotten, as {unfinished}")
        return self._shadow.locked() if self._shadow else nullcontext()

    def notes(self) -> list[Memory]:
        """A frozen snapshot can hold more than its mirror: what was forgotten, but left in the live file."""
        if self._shadow and self._shadow.is_frozen:
            return self._shadow.passages()
        if not (self._shadow and os.path.exists(self._workspace.file(FILE))):
            return []
        with self._shadow.mirror() as mirror:
            return mirror.notes()

    def notes_in_evidence(self) -> list[Memory]:
        """Not all of them are in a store."""
        notes: dict[str, Memory] = {}
        for path, place in self._evidence():
            notes |= notes_of(self._workspace, path, read_bytes(place), int(os.path.getmtime(place) * 1000))
        return list(notes.values())

    def unsearched(self) -> str:
        """Say which frozen copies are damaged, and so may hold anything."""
        faults = self._shadow.snapshot.faults() if self._shadow and self._shadow.is_frozen else {}
        remedy = "restore it from a backup and repeat the command, or delete it"
        return f"{_listed(faults.values())}, so it was not searched and may hold the text: {remedy}" if faults else ""

    def require_erasable(self, memories: Sequence[Memory]) -> None:
        """A damaged copy cannot be blanked, and may still hold the text."""
        if self._shadow and self._shadow.is_frozen and (paths := _sources(memories)):
            snapshot = self._shadow.snapshot
            if snapshot.damaged or paths & snapshot.faults().keys():
                snapshot.require_whole()

    def erase(self, memories: Sequence[Memory], store: Store, matching: str | None) -> str:
        """Call it once their tombstones are in the store. Return where the text still is, in OpenClaw's own files."""
        ids, text = {memory.id for memory in memories}, folded(matching or "")
        for staged in glob.glob(f"{glob.escape(self._workspace.file('control'))}/{STAGING}*"):
            shutil.rmtree(staged)
        live = self._blank_evidence(ids, text)
        if shadow := self._shadow:
            blanked = self._blank_snapshot(shadow, _sources(memories), ids, text) if shadow.is_frozen else []
            live += filter(shadow.snapshot.is_linked, blanked)
            with shadow.mirror() as mirror:
                if not shadow.is_frozen:
                    live += (citation(note.facts) for note in mirror.get(ids))
                with mirror.transaction():
                    mirror.remove(ids)
                    if not shadow.snapshot.damaged:  # it would pass for an empty one
                        mirror.take(shadow.snapshot, mirror.behind(shadow.snapshot), store.retired)
                mirror.tidy(erase=True)
            if blanked:
                adoption.adopt(shadow)  # what is left of a long paragraph may be cut differently
        remedy = "delete it there, then `memory sync`"
        return f"the agent's own files still hold it, at {_listed(live)}: {remedy}" if live else ""

    def _evidence(self) -> Iterator[tuple[str, str]]:
        """A folder that was kept whole may hold a link that leads nowhere."""
        return ((path, place) for path, place in freezing.evidence(self._workspace) if os.path.isfile(place))

    def _blank_evidence(self, ids: Collection[str], matching: str) -> list[str]:
        """Return the native paths at which the text still lies."""
        live = []
        for path, place in self._evidence():
            if (rest := self._without(path, data := read_bytes(place), ids, matching)) != data:
                write_whole(place, rest)
                live += self._still_live(path, ids)
        return live

    def _blank_snapshot(self, shadow: Shadow, paths: set[str], ids: Collection[str], matching: str) -> list[str]:
        """Return the paths that changed."""
        snapshot, blanked = shadow.snapshot, {}
        for path in (path for path, copy in snapshot.files.items() if copy.digest and path in paths):
            if (rest := self._without(path, data := snapshot.content(path), ids, matching)) != data:
                blanked[path] = rest
        if blanked:
            snapshot.rewrite(blanked)
            shadow.chain.add("snapshot.redacted", snapshot=snapshot.digest)
        return list(blanked)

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
    return note.facts["source"], note.text


def _sources(memories: Iterable[Memory]) -> set[str]:
    return {_place(memory)[0] for memory in memories if is_mirrored(memory)}


def _listed(places: Iterable[str]) -> str:
    unique = sorted(set(places))
    return ", ".join(unique[:10]) + f" and {len(unique) - 10} more" * (len(unique) > 10)
