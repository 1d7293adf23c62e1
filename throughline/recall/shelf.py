"""One agent's store, through one view."""

from __future__ import annotations

import os
from datetime import datetime
from typing import TYPE_CHECKING

from throughline import access
from throughline.model import Json, Memory, View
from throughline.recall.query import parse
from throughline.recall.search import Meaning, search
from throughline.recall.showing import to_json
from throughline.semantic import require_libraries
from throughline.store import Selection, Store, open_store
from throughline.store.numbering import TURN_SHIFT
from throughline.store.terms import labels_of
from throughline.workspace import Workspace

if TYPE_CHECKING:
    from throughline.semantic.meanings import Meanings

_MAX_ACTIONS = 5  # shown with a line


class OpenStores:
    """Keeps stores, and their vectors, open from one reader to the next."""

    def __init__(self) -> None:
        self._stores: dict[str, tuple[object, Store]] = {}
        self._meanings: dict[tuple[Store, str], Meanings] = {}

    def store(self, workspace: Workspace) -> Store:
        path = workspace.store_path
        if path in self._stores and self._stores[path][0] != _identity(workspace):
            self._stores.pop(path)[1].close()  # it has been restored, rebuilt or replaced
            self._meanings.clear()
        if path not in self._stores:
            store = open_store(workspace)
            self._stores[path] = (_identity(workspace), store)
        return self._stores[path][1]

    def meanings(self, store: Store, model: str) -> Meanings:
        if (store, model) not in self._meanings:
            require_libraries()
            from throughline.semantic.meanings import Meanings

            self._meanings[store, model] = Meanings(store, model)
        return self._meanings[store, model]

    def close(self) -> None:
        while self._stores:
            self._stores.popitem()[1][1].close()


class Shelf:
    def __init__(self, stores: OpenStores, workspace: Workspace, view: View, by_meaning: bool) -> None:
        workspace.check_key()
        self.workspace, self.view, self._stores = workspace, view, stores
        self.store = stores.store(workspace)
        self._model = workspace.manifest.get("semantic_model") if by_meaning else None

    def show(self, memory: Memory) -> Json:
        return to_json(memory, self.workspace.agent, whole=not self.view.each_of)

    def admits(self, memory: Memory) -> bool:
        return access.admits(self.view, labels_of(memory))

    def count(self) -> int:
        return len(self.store.postings((), Selection(self.view))) if self.view.each_of else self.store.size()[0]

    def search(
        self, query: str, selection: Selection, limit: int, now: datetime, *, rerank: bool
    ) -> list[tuple[float, Json]]:
        """Each line comes with the calls that led to it."""
        hits = search(self.store, query, selection, limit, now, self._meaning(query, now, rerank))
        calls: dict[int, list[Memory]] = {hit.number >> TURN_SHIFT: [] for hit in hits if hit.number}
        for place, action in self.store.actions_in(calls).items() if calls else ():
            calls[place >> TURN_SHIFT].append(action)
        found = []
        for score, number, memory in hits:
            shown = self.show(memory)
            if memory.type == "line":
                actions = filter(self.admits, calls.get((number or 0) >> TURN_SHIFT, ()))
                shown["actions"] = [self.show(action) for action in list(actions)[-_MAX_ACTIONS:]]
            found.append((score, shown))
        return found

    def _meaning(self, query: str, now: datetime, rerank: bool) -> Meaning | None:
        """A reranker does not know when a line was said, so it would undo the order that a named time gives."""
        if not self._model:
            return None
        meanings = self._stores.meanings(self.store, self._model)
        return meanings.reranked if rerank and not parse(query, now).period else meanings.vectors


def _identity(workspace: Workspace) -> object:
    """A server's store has no file here, so only the manifest shows that another workspace has taken its place."""
    path, manifest = workspace.store_path, workspace.manifest
    return manifest["store"], manifest["key_check"], os.path.exists(path) and os.stat(path).st_ino
