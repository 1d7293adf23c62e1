"""An agent's memory as one reader has it. Every interface reads and writes through here."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from heapq import merge
from itertools import islice
from typing import TYPE_CHECKING, Self

from throughline import access, addresses, session_keys, times
from throughline.config import Settings
from throughline.errors import UsageError
from throughline.model import KINDS, MEMORY_TYPES, Identity, Json, Memory, Origin, View
from throughline.recall import digest, notes
from throughline.recall.shelf import OpenStores, Shelf
from throughline.recall.showing import describe_store
from throughline.store import Selection
from throughline.store.terms import labels_of
from throughline.workspace import Workspace

if TYPE_CHECKING:
    from throughline.recall.readers import Caller

NO_LIMIT = 1_000_000_000


class Library:
    def __init__(
        self, settings: Settings, workspace: Workspace, identity: Identity | None, stores: OpenStores | None = None
    ) -> None:
        """With no identity, the reader is the operator."""
        self.zone = workspace.zone(settings)
        self._stores = stores or OpenStores()
        self.reranks = stores is None  # a resident process lends its stores, and no turn may wait for a reranker
        self._caller: Caller | None = None
        self._visit: tuple[int | None, frozenset[str]] = (None, frozenset())
        views = [(workspace, access.EVERYTHING)]
        if identity:
            from throughline.recall.readers import Caller

            self._caller = Caller(settings, workspace, identity)
            views = self._caller.views()
        self._shelves = [Shelf(self._stores, *pair, by_meaning=settings.semantic_model != "off") for pair in views]
        self._own = self._shelves[0]
        self.workspace, self.agent = workspace, workspace.agent
        self.why = self._own.view.why
        """Why this reader sees less than they might expect, or nothing."""

    @property
    def last_spoke(self) -> int | None:
        return self._last_visit()[0]

    @property
    def sees_everything(self) -> bool:
        return not self._own.view.each_of

    @property
    def view(self) -> View:
        return self._own.view

    def resume(self, session_key: str, last_spoke: int | None) -> None:
        """Place the operator in a session of another host, so that `recent` tells what is news there."""
        place = session_keys.place_of(session_key, "", self.workspace.hasher)
        self._visit = (last_spoke, frozenset([access.history_label(place.kind, place.conversation)]))

    def count(self) -> int:
        """What is hidden from the reader is not even counted."""
        return sum(shelf.count() for shelf in self._shelves)

    def describe(self) -> str:
        """Say in a sentence what the store is, and how much of it this reader can see."""
        return describe_store(self.workspace.manifest["store"], self.agent, self.count(), whole=self.sees_everything)

    def recall(
        self,
        query: str,
        *,
        kinds: Sequence[str] = (),
        types: Sequence[str] = (),
        labels: Sequence[str] = (),
        since: str | None = None,
        limit: int = 10,
    ) -> list[Json]:
        """Return the best matches first. With an empty query and a type or label, return the newest of those."""
        _check_count("limit", limit)
        wanted = self._selection(kinds, since).with_any(*_labels("type", types, MEMORY_TYPES))
        for label in notes.clean_labels(labels):
            wanted = wanted.with_any(f"label:{label}")
        if not query.strip():
            return self._newest([wanted] * len(self._shelves), limit) if types or labels else []
        now = times.to_local(times.now(), self.zone)
        found = [
            shelf.search(query, wanted._replace(view=shelf.view), limit, now, rerank=self.reranks)
            for shelf in self._shelves
        ]
        return [shown for _, shown in islice(merge(*found, key=lambda hit: -hit[0]), limit)]

    def actions(
        self, *, to: str | None = None, kinds: Sequence[str] = (), since: str | None = None, limit: int = NO_LIMIT
    ) -> list[Json]:
        """Return tool calls, newest first."""
        _check_count("limit", limit)
        wanted = self._selection(kinds, since).with_any("type:action")
        return self._newest([wanted.with_any(*_addressed(to, shelf.workspace)) for shelf in self._shelves], limit)

    def recent(self, *, since: str | None = None, budget: int = 2000, web: bool = True) -> list[Json]:
        """Return overdue commitments, then failures, then other news since the reader's conversation last spoke."""
        _check_count("budget", budget)
        now = times.now()
        spoke, here = self._last_visit()
        start = times.parse_since(since, self.zone) if since else spoke + 1 if spoke else now - times.DAY
        items = []
        for shelf in self._shelves:
            visible = Selection(shelf.view)
            elsewhere = visible._replace(since=start, without=here if shelf is self._own else frozenset())
            gathered = digest.gather(shelf.store, visible, elsewhere, now, budget)
            items += [(item, shelf.show) for item in gathered if web or not item.memory.web]
        return digest.fit(items, budget)

    def remember(self, text: str, labels: Sequence[str] = ()) -> Json:
        """Store a note. It belongs to the reader's chat, and to the owner."""
        return self._write(notes.note(self._own.workspace, self._origin(), text, labels))[0]

    def remember_all(self, texts: Sequence[str]) -> list[Json]:
        return self._write(*(notes.note(self._own.workspace, self._origin(), text, ()) for text in texts))

    def commitments(self, *, include_done: bool = False, newest: int = NO_LIMIT) -> list[Json]:
        """Return the open ones, soonest due first, and those without a date last."""
        label = "type:commitment" if include_done else "is:open"
        found = self._newest([Selection(access.EVERYTHING).with_any(label)] * len(self._shelves), newest)
        return sorted(found, key=lambda one: (one["status"] != "open", one["due_at"] or "never"))

    def add_commitment(self, text: str, due: str | None = None) -> Json:
        """`due` is a date or words such as "Friday". Without it, the text is searched for one."""
        return self._write(notes.commitment(self._own.workspace, self._origin(), text, due, self.zone))[0]

    def close_commitment(self, commitment_id: str) -> Json:
        """The first six characters of the id are enough."""
        self._origin()
        store, prefix = self._own.store, commitment_id.strip().lower()
        with store.transaction():
            named, own = store.starting_with(prefix) if len(prefix) >= 6 else [], access.without_shares(self.view)
            found = [one for one in named if one.type == "commitment" and access.admits(own, labels_of(one))]
            if len(found) != 1:
                raise UsageError(
                    f"no single commitment has the id {commitment_id}: `throughline commitments` lists them"
                )
            store.replace({found[0].id: (closed := notes.closed(found[0]))})
            self._audit("commitment.closed", [closed])
        return self._own.show(closed)

    def notes(self, *labels: str, but_not: str = "", limit: int = NO_LIMIT, oldest: bool = False) -> list[Memory]:
        """Return this agent's newest or oldest notes that have one of the labels, as they are stored."""
        wanted = Selection(self.view, without=frozenset([f"label:{but_not}"] if but_not else ())).with_any("type:note")
        wanted, store = wanted.with_any(*(f"label:{label}" for label in labels)), self._own.store
        return list(islice(store.scan(wanted), limit)) if oldest else store.latest(wanted, limit)

    def everything(self, *, since: str | None = None) -> Iterator[Json]:
        return map(self._own.show, self._own.store.scan(self._selection((), since)._replace(view=self._own.view)))

    def close(self) -> None:
        self._stores.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _selection(self, kinds: Sequence[str], since: str | None) -> Selection:
        start = times.parse_since(since, self.zone) if since else 0
        return Selection(access.NOTHING, since=start).with_any(*_labels("kind", kinds, KINDS))

    def _newest(self, selections: list[Selection], limit: int) -> list[Json]:
        found = [
            map(shelf.show, shelf.store.latest(selection._replace(view=shelf.view), limit))
            for shelf, selection in zip(self._shelves, selections, strict=True)
        ]
        return list(islice(merge(*found, key=lambda shown: shown["at"], reverse=True), limit))

    def _last_visit(self) -> tuple[int | None, frozenset[str]]:
        return self._caller.last_spoke() if self._caller else self._visit

    def _origin(self) -> Origin:
        return self._caller.origin() if self._caller else Origin("", "chat")

    def _write(self, *memories: Memory) -> list[Json]:
        store = self._own.store
        with store.transaction():
            store.add(memories)
            self._audit("memory.stored", memories)
        return list(map(self._own.show, memories))

    def _audit(self, event: str, memories: Sequence[Memory]) -> None:
        from throughline.audit import Chain

        chain = Chain(self.workspace)
        if memories:
            content = chain.digest("\n".join(memory.text for memory in memories))
            chain.add(event, ids=[memory.id for memory in memories], content=content)


def _check_count(name: str, value: int) -> None:
    if not 0 <= value <= NO_LIMIT:
        raise UsageError(f"{name} is {value}: give a number from 0 to {NO_LIMIT:,}")


def _labels(name: str, values: Sequence[str], allowed: Sequence[str]) -> list[str]:
    values = [values] if isinstance(values, str) else values
    for value in values:
        if value not in allowed:
            raise UsageError(f"there is no {name} {value!r}: choose from {', '.join(allowed)}")
    return [f"{name}:{value}" for value in values]


def _addressed(to: str | None, workspace: Workspace) -> list[str]:
    if to is None:
        return []
    channel, recipient = addresses.recipient(to)
    if not recipient:
        raise UsageError("the recipient is empty: give one such as telegram:1234567 or '+44 20 7946 0000'")
    hashes = {workspace.hasher(recipient), workspace.hasher(addresses.qualified(to).id)}
    channels = (channel, "") if channel else (access.ANY_CHANNEL,)
    return [f"addressed:{name}:{hashed}" for name in channels for hashed in hashes]
