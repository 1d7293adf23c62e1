"""Keep the native paths empty. Whatever is written there all the same is kept, as a file and as notes."""

import os
import shutil
from collections.abc import Iterator

from throughline import times
from throughline.control import native
from throughline.control.mirror import notes_of
from throughline.control.shadow import Shadow
from throughline.control.snapshot import digest_of, read_native
from throughline.files import write_whole
from throughline.workspace import Workspace

UNGUARDED = "unguarded"  # the label and the author of such notes: anyone may have written the file
EVIDENCE = "control/evidence"


def intruders(folder: str) -> dict[str, native.Found]:
    """OpenClaw makes an empty file before each flush."""
    return {path: found for path, found in native.in_place(native.listing(folder)).items() if found.size or found.link}


def keep_divergent(shadow: Shadow) -> list[str]:
    """Return the paths at which something lies that the snapshot does not hold."""
    snapshot = shadow.snapshot
    divergent = {path: found for path, found in intruders(snapshot.folder).items() if not snapshot.holds(path, found)}
    for path, found in divergent.items():
        data = read_native(os.path.join(snapshot.folder, path), found)
        kept = f"A link to {found.link}\n".encode() if data is None else data
        if not os.path.exists(_place_for(shadow.workspace, path, kept)):
            _store(shadow, path, data or b"", kept)
            keep(shadow.workspace, path, kept)
    return sorted(divergent)


def clear(shadow: Shadow, *, only_divergent: bool = False) -> list[str]:
    """Remove the native files, each once it is safe in the snapshot or the evidence. Return the divergent ones."""
    snapshot = shadow.snapshot
    before = native.in_place(native.listing(snapshot.folder))
    divergent = keep_divergent(shadow)
    now = native.listing(snapshot.folder)
    for path, found in before.items():
        if now.get(path) == found and not (only_divergent and snapshot.holds(path, found)):
            os.remove(os.path.join(snapshot.folder, path))
    return divergent


def keep(workspace: Workspace, path: str, data: bytes) -> None:
    place = _place_for(workspace, path, data)
    os.makedirs(os.path.dirname(place), mode=0o700, exist_ok=True)
    write_whole(place, data)


def evidence(workspace: Workspace) -> Iterator[tuple[str, str]]:
    """Yield each kept file's native path, and where it lies."""
    root = workspace.file(EVIDENCE)
    for folder, _, names in os.walk(root):
        for place in (os.path.join(folder, name) for name in sorted(names) if folder != root):
            yield os.path.relpath(place, root).partition("/")[2], place


def make_room(shadow: Shadow) -> None:
    """Where memory/ has to come back as a link or a folder, something else in its place becomes evidence."""
    files, live = shadow.snapshot.files, os.path.join(shadow.snapshot.folder, native.FOLDER)
    in_the_way = native.FOLDER in files or (os.path.isfile(live) and any("/" in path for path in files))
    if in_the_way and not os.path.islink(live):
        keep_whole(shadow.workspace, live)


def keep_whole(workspace: Workspace, path: str) -> None:
    if os.path.exists(path):
        os.makedirs(place := os.path.join(workspace.file(EVIDENCE), os.urandom(8).hex()), mode=0o700)
        shutil.move(path, place)


def _place_for(workspace: Workspace, path: str, data: bytes) -> str:
    return os.path.join(workspace.file(EVIDENCE), workspace.hasher(digest_of(data)), path)


def _store(shadow: Shadow, path: str, data: bytes, kept: bytes) -> None:
    notes = notes_of(shadow.workspace, path, data, now := times.now())
    with shadow.mirror() as mirror, shadow.store() as store, store.transaction():
        known = store.retired(notes) | {note.id for note in (*store.get(notes), *mirror.get(notes))}
        marks = {"labels": [UNGUARDED], "author": UNGUARDED}
        new = [note._replace(at=now, detail=note.facts | marks) for note in notes.values() if note.id not in known]
        store.add(new)
        digests = {"path": shadow.chain.digest(path), "content": shadow.chain.digest(digest_of(kept))}
        shadow.chain.add("native.write_kept", **digests, ids=[note.id for note in new])
