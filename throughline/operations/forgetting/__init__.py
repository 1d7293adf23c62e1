"""Erase memories from every byte of a workspace, so that no backfill brings them back."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from throughline import times
from throughline.audit import Chain
from throughline.config import Settings
from throughline.control.erasing import NativeCopies, left_unmasked
from throughline.errors import Busy
from throughline.files import locked
from throughline.model import Memory
from throughline.operations.forgetting.remasking import remasked
from throughline.operations.forgetting.selecting import Request, Search
from throughline.pipeline import capture
from throughline.pipeline.consolidate import file_inbox, sole_writer
from throughline.pipeline.inbox import Inbox
from throughline.pipeline.intake import toolkit_for
from throughline.pipeline.reports import AgentReport
from throughline.recorder import erasing
from throughline.recorder.archive import Archive
from throughline.sources.installation import Installation
from throughline.store import Store
from throughline.workspace import Workspace

_ON_THE_SERVER = "the tables are rewritten, but the server's WAL and backups keep the text until they expire"


class Erasure(NamedTuple):
    memories: list[Memory]
    runs: list[str]  # the ids of recorded runs
    warnings: Sequence[str] = ()  # where the text may still be


class Forgetting:
    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        self._workspace, self._settings = workspace, settings
        workspace.check_key()
        self._recordings = Archive(workspace)

    def forget(self, request: Request, *, apply: bool) -> Erasure:
        native = NativeCopies(self._workspace)
        if not apply:
            with self._store() as store:
                found = Search(self._workspace, self._settings, store, request).run(native)
            return Erasure(found.memories, found.runs)
        with native.locked(), self._store() as store:
            with store.transaction():  # from the search on, as other gateways may share the store
                found = Search(self._workspace, self._settings, store, request).run(native)
                native.require_erasable(found.memories)
                erasing.erase(self._recordings, found.runs)  # first, while a second try would still find them
                ids = {memory.id for memory in found.memories}
                repeats = [occurrence.id for _, occurrence in store.occurrences(ids)]
                store.add_tombstones(dict.fromkeys([*ids, *repeats, *found.subjects], times.now()))
                store.remove(ids)
                Chain(self._workspace).add("memory.forgotten", ids=sorted(ids), subjects=len(found.subjects))
            in_files = native.erase(found.memories, store, request.matching)
            store.tidy(erase=True)
        return self._finish(found.memories, found.runs, found.caveat, in_files, native.unsearched())

    def mask_secrets(self, *, apply: bool) -> Erasure:
        """Mask what the present rules find. The memories are returned masked."""
        finder = toolkit_for(self._settings.config_dir).secrets
        with self._store() as store:
            with store.transaction():
                changed, secrets = remasked(store, finder)
                memories = list(changed.values())
                runs = erasing.mask_again(self._recordings, finder, secrets, apply=apply)
                if not apply:
                    return Erasure(memories, runs)
                store.replace(changed)
                Chain(self._workspace).add("memory.masked", ids=sorted(changed))
            store.tidy(erase=True)
        return self._finish(memories, runs, left_unmasked(memories))

    def _finish(self, memories: list[Memory], runs: list[str], *caveats: str) -> Erasure:
        """Clear an editor's copies of a file store, and say where the text still is."""
        store = self._workspace.manifest["store"]
        if store == "file":
            from throughline.operations.leftovers import Leftovers

            caveats += (Leftovers(self._workspace, memories).clear(),)
        warnings = ("; ".join(filter(None, caveats)), _ON_THE_SERVER if store == "postgres" else "")
        return Erasure(memories, runs, list(filter(None, warnings)))

    @contextmanager
    def _store(self) -> Iterator[Store]:
        """Nothing is captured meanwhile, and the inbox is empty, so the store holds all the text there is."""
        workspace = self._workspace
        self._catch_up()
        with locked(workspace.file(capture.LOCK)), sole_writer(workspace, wait=True) as store:
            Inbox(workspace).sweep()
            file_inbox(workspace, store)
            yield store

    def _catch_up(self) -> None:
        """What a budget or the timer has not reached yet would otherwise arrive after the forgetting."""
        if installation := Installation.recorded_in(self._workspace):
            plan = capture.Plan(self._settings, self._workspace.manifest.get("captured_since", 0))
            report = AgentReport(self._workspace.agent)
            with suppress(Busy):  # then that run does it
                capture.AgentCapture(installation, self._workspace, plan, report, lambda _: None).run()
