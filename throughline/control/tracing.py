"""Search the mirror and the store together, as recall will once Throughline is active, and account for a hit."""

from contextlib import ExitStack, closing
from heapq import merge

from throughline import access, times
from throughline.audit import Chain
from throughline.control.mirror import is_mirrored
from throughline.control.shadow import Shadow
from throughline.control.snapshot import digest_of
from throughline.model import Json, Memory
from throughline.recall.explaining import explain
from throughline.recall.library import Library
from throughline.recall.search import search
from throughline.recall.showing import to_json
from throughline.store import Selection, Store, open_store
from throughline.store.terms import labels_of


class Tracer:
    def __init__(self, library: Library) -> None:
        self._library, self._shadow = library, Shadow.of(library.workspace)
        self._chain, self._open = Chain(library.workspace), ExitStack()
        self._stores: list[Store] = [self._open.enter_context(closing(open_store(library.workspace)))]
        if self._shadow and not self._shadow.is_frozen:
            self._stores.append(self._open.enter_context(self._shadow.mirror()))

    def search(self, query: str, limit: int, *, traced: bool = False) -> list[Json]:
        selection, now = Selection(self._library.view), times.to_local(times.now(), self._library.zone)
        found = [[(hit, store) for hit in search(store, query, selection, limit, now)] for store in self._stores]
        best = {hit.memory.id: (hit, store) for hit, store in merge(*found, key=lambda pair: -pair[0].score)}
        hits = []
        for rank, (hit, store) in enumerate(list(best.values())[:limit], 1):
            hits.append(self._shown(hit.memory, traced) | {"rank": rank, "score": round(hit.score, 3)})
            if traced:
                hits[-1]["why"] = explain(store, query, selection, hit, now)
        return hits

    def trace(self, query_or_id: str, limit: int) -> list[Json]:
        named = [memory for store in self._stores for memory in store.get([query_or_id.strip().lower()])]
        if named and access.admits(self._library.view, labels_of(named[0])):
            return [self._shown(named[0], traced=True)]
        return self.search(query_or_id, limit, traced=True)

    def close(self) -> None:
        self._open.close()

    def _shown(self, memory: Memory, traced: bool) -> Json:
        shown = to_json(memory, self._library.agent, whole=self._library.sees_everything)
        if not traced:
            return shown
        copy = self._shadow.snapshot.files.get(shown.get("source", "")) if self._shadow else None
        digests = {"content": digest_of(memory.text.encode()), "keyed": self._chain.digest(memory.text)}
        if copy and is_mirrored(memory):
            digests |= {"file": copy.digest, "snapshot": copy.snapshot}
        entries = [
            {name: value for name, value in entry.items() if not isinstance(value, list)}
            for entry in self._chain.mentioning(f'"{memory.id}"')
        ]
        return shown | {
            "turn": times.to_iso(memory.turn) if shown["session"] else None,
            "digests": digests,
            "audit": entries,
        }
