"""What a full consolidate does to the store: merge what jobs repeat, and let old memories go if asked to."""

from collections.abc import Collection

from xxhash import xxh3_128_intdigest

from throughline.access import EVERYTHING
from throughline.model import Memory
from throughline.store import Selection, Store

_CHUNK = 5000


def merge_repeats(store: Store, unsettled: Collection[str]) -> int:
    """Return how many memories were merged away. `unsettled` sessions may still learn where they were delivered."""
    scheduled = Selection(EVERYTHING).with_any("kind:cron", "kind:heartbeat").with_any("type:line", "is:open")
    first: dict[int, str] = {}
    groups: dict[str, list[str]] = {}
    for memory in store.scan(scheduled):
        if (
            memory.origin.session not in unsettled
            and (leader := first.setdefault(_sameness(memory), memory.id)) != memory.id
        ):
            groups.setdefault(leader, []).append(memory.id)
    for leader, others in groups.items():
        for start in range(0, len(others), _CHUNK):
            leader = _merge(store, store.get([leader, *others[start : start + _CHUNK]])).id
    return sum(map(len, groups.values()))


def expire(store: Store, before: int) -> int:
    """Notes and open commitments were asked for, and stay."""
    old = Selection(EVERYTHING, until=before - 1, without=frozenset({"type:note", "is:open"}))
    ids = [memory.id for memory in store.scan(old)]
    for start in range(0, len(ids), _CHUNK):
        store.remove(ids[start : start + _CHUNK])
    return len(ids)


def _sameness(memory: Memory) -> int:
    """Only the first letter's case, spacing and a final full stop may differ: all else may be a number or an id."""
    text = " ".join((memory.text[:1].lower() + memory.text[1:]).rstrip(".。!").split())
    origin = memory.origin._replace(session="", job_name="")
    audience = sorted(memory.delivered_to.split())
    due = memory.facts.get("due")
    return xxh3_128_intdigest(repr((memory.type, text, origin, audience, memory.web, memory.mirror, due)).encode())


def _merge(store: Store, repeats: list[Memory]) -> Memory:
    """The result keeps the id of the first, and stands where the last did."""

    def first_at(memory: Memory) -> int:
        return int(memory.facts.get("first_at", memory.at))

    earliest, latest = min(repeats, key=first_at), max(repeats, key=lambda memory: memory.at)
    count = sum(memory.facts.get("count", 1) for memory in repeats)
    head = latest._replace(id=earliest.id, detail=latest.facts | {"count": count, "first_at": first_at(earliest)})
    store.remove([memory.id for memory in repeats if memory is not latest])
    store.replace({latest.id: head})
    store.add_occurrences(head.id, repeats)
    return head
