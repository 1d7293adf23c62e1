"""One agent under the control plane: keep its snapshot and mirror in step with its native files."""

import os
from contextlib import AbstractContextManager, closing
from functools import cached_property

import orjson

from throughline.audit import Chain
from throughline.control.journal import Journal
from throughline.control.mirror import Mirror, notes_of, remove_mirror
from throughline.control.snapshot import Changes, Snapshot
from throughline.errors import ThroughlineError, UsageError
from throughline.files import locked, private_folder, read_bytes, write_whole
from throughline.model import Memory
from throughline.sources.installation import Installation
from throughline.store import Store, open_store
from throughline.workspace import Workspace

VERSION = 1
POINTER, _FROZEN = "control/shadow.json", "control/frozen.json"


class Shadow:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.agent, self.chain = workspace, workspace.agent, Chain(workspace)

    @classmethod
    def of(cls, workspace: Workspace) -> "Shadow | None":
        return cls(workspace) if os.path.exists(workspace.file(POINTER)) else None

    @classmethod
    def required(cls, workspace: Workspace) -> "Shadow":
        if shadow := cls.of(workspace):
            return shadow
        raise UsageError(f"the native memory of {workspace.agent} is not mirrored: run `throughline control install`")

    @cached_property
    def snapshot(self) -> Snapshot:
        """First use it under the lock."""
        return Snapshot(self.workspace)

    @property
    def is_frozen(self) -> bool:
        """The snapshot may hold the only copy of a file, and must not follow the live folder."""
        return os.path.exists(self.workspace.file(_FROZEN))

    def mark_frozen(self, journal: Journal) -> None:
        """The mark repeats what a restore needs of the journal, so a backup of the workspace is enough for one."""
        if self.is_frozen:
            return
        self.snapshot.make_durable()
        mark = {"version": VERSION, "activated_at": journal.activated_at, "saved": journal.saved}
        write_whole(self.workspace.file(_FROZEN), orjson.dumps(mark))

    def recover(self, journal: Journal) -> None:
        try:
            mark = orjson.loads(read_bytes(self.workspace.file(_FROZEN)))
            journal.mode, journal.activated_at, journal.saved = "active", mark["activated_at"], mark["saved"]
        except (ValueError, KeyError, TypeError):
            raise ThroughlineError(f"{self.workspace.file(_FROZEN)} is damaged: restore it from a backup") from None

    def follow_move(self, installation: Installation) -> None:
        """If the agent's folder has gone since the freeze, its files belong wherever its workspace is now."""
        if self.is_frozen and self.snapshot.folder and not os.path.isdir(self.snapshot.folder):
            self.snapshot.folder = installation.workspace_of(self.agent)

    def mark_thawed(self) -> None:
        if self.is_frozen:
            os.remove(self.workspace.file(_FROZEN))

    def join(self, journal: Journal) -> None:
        write_whole(self.workspace.file(POINTER), orjson.dumps({"version": VERSION, "journal": journal.folder}))

    def journal(self) -> Journal:
        pointer = self.workspace.file(POINTER)
        try:
            journal = Journal(orjson.loads(read_bytes(pointer))["journal"])
        except (ValueError, KeyError, TypeError):
            raise ThroughlineError(f"{pointer} is damaged: run `throughline control install`") from None
        if journal.mode == "off":
            raise ThroughlineError(f"{journal.folder} is missing: run `throughline control install`")
        return journal

    def locked(self, *, wait: bool = True) -> AbstractContextManager[None]:
        private_folder(self.workspace.file("control"))
        return locked(self.workspace.file("control/lock"), busy=None if wait else "a control command is under way")

    def store(self) -> AbstractContextManager[Store]:
        return closing(open_store(self.workspace))

    def mirror(self) -> AbstractContextManager[Mirror]:
        return closing(Mirror(self.workspace))

    def passages(self) -> list[Memory]:
        """Read them from the snapshot itself, which has the forgotten ones too."""
        snapshot, notes = self.snapshot, dict[str, Memory]()
        for path, data in snapshot.sound_contents():
            notes |= notes_of(self.workspace, path, data, snapshot.files[path].modified_ns // 1_000_000)
        return list(notes.values())

    def follow(self, folder: str, *, thorough: bool = False) -> Changes:
        changes = Changes() if self.is_frozen else self.snapshot.follow(folder, thorough=thorough)
        self.index()
        return changes

    def index(self) -> None:
        with self.mirror() as mirror:
            if paths := mirror.behind(self.snapshot):
                with self.store() as store, mirror.transaction():
                    came, went = mirror.take(self.snapshot, paths, store.retired)
                    self.chain.add("mirror.imported", snapshot=self.snapshot.digest, ids=came, removed=went)

    def rebuild(self) -> None:
        remove_mirror(self.workspace)
        self.index()
