"""Move the inbox into the store, where everything that was said counts once, and keep the store in order."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from typing import TYPE_CHECKING

from throughline import times
from throughline.config import Settings, absolute
from throughline.errors import ThroughlineError
from throughline.files import locked
from throughline.pipeline.cursors import STATE_FILE, CaptureState
from throughline.pipeline.inbox import Inbox, read_batch
from throughline.workspace import Workspace

if TYPE_CHECKING:
    from throughline.store import Store

Lender = Callable[[Workspace], "Store"]  # gives a store that stays open, as a long-lived process has
LOCK = "drain.lock"
_BATCHES_PER_COMMIT = 20


def drain(workspace: Workspace, settings: Settings, *, wait: bool, lender: Lender | None = None) -> int:
    """Return the number of new memories."""
    if not Inbox(workspace).batches() and _model(workspace, settings) == workspace.manifest.get("semantic_model", ""):
        return 0
    with sole_writer(workspace, wait=wait, lender=lender) as store:
        stored = file_inbox(workspace, store)
        _embed(workspace, _model(workspace, settings), store)
    return stored


def consolidate(workspace: Workspace, settings: Settings) -> dict[str, int]:
    """Waits for a drain that is under way, which would not do the rest of this work."""
    from throughline.pipeline import upkeep
    from throughline.pipeline.recordings import RecordingsFolder
    from throughline.store.retrying import retried

    expired_before = times.parse_span(settings.retention) if settings.retention else 0

    def merge_and_expire(store: Store) -> tuple[int, int]:
        with store.transaction():
            merged = upkeep.merge_repeats(store, CaptureState(workspace.file(STATE_FILE)).unfinished_sessions())
            return merged, upkeep.expire(store, expired_before)

    with ExitStack() as stack:
        stack.callback(RecordingsFolder(workspace).expire, settings)  # even if the store cannot be reached
        store = stack.enter_context(sole_writer(workspace, wait=True))
        stored = file_inbox(workspace, store)
        # Recorded so that a backfill does not bring them back.
        workspace.record(expired_before=max(expired_before, workspace.manifest.get("expired_before", 0)))
        merged, expired = retried(lambda: merge_and_expire(store))
        store.tidy()
        workspace.record(consolidated_at=times.now())
        _embed(workspace, _model(workspace, settings), store)
    return {"stored": stored, "merged": merged, "expired": expired}


@contextmanager
def sole_writer(workspace: Workspace, *, wait: bool, lender: Lender | None = None) -> Iterator[Store]:
    from throughline.store import open_store

    busy = None if wait else "another drain is under way, and this one leaves the work to it"
    with (
        locked(workspace.file(LOCK), busy=busy),
        nullcontext(lender(workspace)) if lender else closing(open_store(workspace)) as store,
    ):
        yield store


def file_inbox(workspace: Workspace, store: Store) -> int:
    """A batch leaves the inbox only once the store has it for good."""
    from throughline.pipeline.filing import Filing
    from throughline.store.retrying import retried

    inbox, stored = Inbox(workspace), 0
    damaged: dict[str, ThroughlineError] = {}

    def file_batches() -> int:
        with store.transaction():
            filing = Filing(store, workspace.manifest.get("expired_before", 0))
            for path in paths:
                try:
                    memories = read_batch(path)
                except ThroughlineError as error:
                    damaged[path] = error
                else:
                    filing.file(memories)
            filing.fold_mirrors()
        return filing.added

    while paths := [path for path in inbox.batches() if path not in damaged][:_BATCHES_PER_COMMIT]:
        stored += retried(file_batches)
        workspace.record(drained=True)
        for path in set(paths) - set(damaged):
            os.remove(path)
    for failure in damaged.values():
        raise failure
    return stored


def _model(workspace: Workspace, settings: Settings) -> str:
    model = settings.semantic_model or workspace.manifest.get("semantic_model", "")
    return "" if model == "off" else absolute(model) if model.startswith((".", "~")) else model


def _embed(workspace: Workspace, model: str, store: Store) -> None:
    embedder = None
    if model:
        from throughline.semantic import require_libraries

        require_libraries()
        from throughline.semantic.embedder import embedder_for

        embedder = embedder_for(model, True)  # first, so that a wrong name costs no vectors
    if model != workspace.manifest.get("semantic_model", ""):
        with store.transaction():
            store.drop_vectors()
        workspace.record(semantic_model=model)
    if embedder:
        embedder.embed_missing(store)
