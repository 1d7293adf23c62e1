"""Decide what an arriving memory is to the store: new, a copy, or the mirror of a reply."""

from bisect import bisect
from collections.abc import Iterable
from itertools import chain, groupby

from throughline import times
from throughline.access import EVERYTHING
from throughline.distill.secrets import could_be, masks_in
from throughline.model import Memory
from throughline.store import Selection, Store

_DELIVERY_TIME = times.HOUR  # from a reply to its mirror, with retries


class Filing:
    def __init__(self, store: Store, expired_before: int) -> None:
        self._store, self._expired_before = store, expired_before
        self.added = 0
        self._earliest, self._latest = times.LATEST, 0

    def file(self, memories: list[Memory]) -> None:
        arrived: dict[str, Memory] = {}
        for memory in memories:
            earlier = arrived.setdefault(memory.id, memory)
            if earlier is not memory:
                arrived[memory.id] = joined(earlier, memory)
        for memory_id in self._store.retired(arrived):
            del arrived[memory_id]
        changed = {}
        for stored in self._store.get(arrived):
            if (both := joined(stored, arrived.pop(stored.id))) != stored:
                changed[stored.id] = both
        if changed:
            self._store.replace(changed)
        if new := self._not_barred(list(arrived.values())):
            self._store.add(new)
            self.added += len(new)
            moments = [memory.at for memory in new]
            self._earliest, self._latest = min(self._earliest, *moments), max(self._latest, *moments)

    def _not_barred(self, memories: list[Memory]) -> list[Memory]:
        """A session or person that was forgotten may have older turns that no run had read yet."""
        traits = {(memory.origin, memory.delivered_to, _addressed(memory)): memory for memory in memories}
        names = {key: subjects_of(memory) for key, memory in traits.items()}
        forgotten = self._store.tombstones({name for listed in names.values() for name in listed})
        if not forgotten and not self._expired_before:
            return memories
        barred = {key: max((forgotten.get(name, -1) for name in listed), default=-1) for key, listed in names.items()}
        return [
            memory
            for memory in memories
            if memory.at >= self._expired_before
            and memory.at > barred[memory.origin, memory.delivered_to, _addressed(memory)]
        ]

    def fold_mirrors(self) -> None:
        """A mirror that repeats a reply becomes an occurrence of it, whichever of the two arrived first."""
        store = self._store
        nearby = Selection(EVERYTHING, since=self._earliest - times.MINUTE, until=self._latest + _DELIVERY_TIME)
        mirrors = sorted(store.scan(nearby.with_any("is:mirror")), key=lambda mirror: mirror.at)
        for day, group in groupby(mirrors, lambda mirror: mirror.at // times.DAY * times.DAY):
            before = Selection(EVERYTHING, since=day - _DELIVERY_TIME, until=day + times.DAY + times.MINUTE)
            replies = _Replies(store.scan(before.with_any("type:line", "type:commitment")))
            heard: dict[str, Memory] = {}
            for mirror in group:
                if reply := replies.repeated_by(mirror):
                    heard[reply.id] = _also_heard(heard.get(reply.id, reply), mirror)
                    store.remove([mirror.id])
                    store.add_occurrences(reply.id, [mirror])
                    self.added = max(0, self.added - 1)
            store.replace(heard)


class _Replies:
    def __init__(self, memories: Iterable[Memory]) -> None:
        self._by_text: dict[str, list[Memory]] = {}
        for memory in sorted(memories, key=_time):
            if not memory.mirror:
                self._by_text.setdefault(memory.text, []).append(memory)
        self._masked = [text for text in self._by_text if masks_in(text)]

    def repeated_by(self, mirror: Memory) -> Memory | None:
        """Return the nearest reply before a mirror. It may have a mask where the mirror has a secret."""
        texts = [mirror.text] if mirror.text in self._by_text else [t for t in self._masked if could_be(t, mirror.text)]
        for text in texts:
            replies = self._by_text[text]
            first, now, last = (
                bisect(replies, mirror.at + offset, key=_time) for offset in (-_DELIVERY_TIME, 0, times.MINUTE)
            )
            for index in chain(reversed(range(first, now)), range(now, last)):
                if _repeats(mirror, replies[index]):
                    return replies[index]
        return None


def _time(memory: Memory) -> int:
    return memory.at


def subjects_of(memory: Memory) -> set[str]:
    """Name the session, the conversation and the people that a memory can be forgotten by."""
    origin = memory.origin
    parties = f"{origin.said_to} {origin.sender} {memory.delivered_to} {_addressed(memory)}".split()
    named = {f"session:{origin.session}", f"conversation:{origin.conversation}", f"job:{origin.job}"}
    return {name for name in named if not name.endswith(":")} | {f"person:{party}" for party in parties}


def _addressed(memory: Memory) -> str:
    return str(memory.facts.get("addressed", ""))


def joined(first: Memory, second: Memory) -> Memory:
    """Join two readings of one message. A fork or a keyless archive knows less of it than its own session does."""
    if second.origin.conversation and not first.origin.conversation:
        first, second = second, first
    if second.facts.get("status") == "done":  # closed since, and imported
        first = first._replace(detail=second.detail)
    if masks_in(second.text) > masks_in(first.text):  # a rule has been added since
        first = first._replace(text=second.text, detail=second.detail if first.type == "action" else first.detail)
    return _also_heard(first, second)


def _also_heard(memory: Memory, copy: Memory) -> Memory:
    heard = {*memory.origin.said_to.split(), *memory.delivered_to.split()}
    others = [party for party in (*copy.origin.said_to.split(), *copy.delivered_to.split()) if party not in heard]
    return memory._replace(delivered_to=" ".join([*memory.delivered_to.split(), *dict.fromkeys(others)]))


def _repeats(mirror: Memory, reply: Memory) -> bool:
    """The same words to two customers are two memories."""
    if reply.type != mirror.type:
        return False
    if reply.origin.kind == "chat":
        return (reply.origin.session, reply.origin.said_to) == (mirror.origin.session, mirror.origin.said_to)
    return mirror.origin.job in ("", reply.origin.job)
