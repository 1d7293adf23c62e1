"""Working memory: what has happened elsewhere since a conversation last spoke."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from throughline.model import Json, Memory
from throughline.store import Selection, Store

_MAX_OVERDUE = 5  # promises that nobody closes must not crowd out the news
_LINE_OVERHEAD = 50  # characters of date and source
_SHORTEST_LINE = 60
_FURTHEST = 20_000  # memories


class Item(NamedTuple):
    urgency: int  # 0: an overdue commitment; 1: a failure; 2: other news
    memory: Memory


def gather(store: Store, visible: Selection, elsewhere: Selection, now: int, budget: int) -> list[Item]:
    most = budget // _SHORTEST_LINE + 1
    items = [Item(0, memory) for memory in store.overdue(visible.view, now, _MAX_OVERDUE)]
    # A command that worked is no news; a message that went out is.
    news = elsewhere.with_any("type:line", "type:note", "is:failure", "is:sent", "is:promised")
    items += [Item(1, memory) for memory in _different(store, news.with_any("is:failure"), most)]
    return items + [Item(2, memory) for memory in _different(store, news, 2 * most)]


def _different(store: Store, selection: Selection, wanted: int) -> list[Memory]:
    """Look back past a job that says the same every minute, and has not been consolidated yet."""
    limit = 4 * wanted
    while len(found := store.latest(selection, limit)) == limit < _FURTHEST and len({m.text for m in found}) < wanted:
        limit *= 8
    return found


def fit(items: Iterable[tuple[Item, Callable[[Memory], Json]]], budget: int) -> list[Json]:
    """Choose what fits in a budget of characters, most urgent first and then newest, saying each thing once."""
    shown: list[Json] = []
    said: set[object] = set()
    for (urgency, memory), show in sorted(items, key=lambda pair: (pair[0].urgency, -_time(pair[0]))):
        detail = memory.facts
        gist = (memory.text, detail.get("recipient"))
        room = budget - _LINE_OVERHEAD
        if gist in said or memory.id in said or (len(memory.text) > room and (shown or room < 10)):
            continue
        said.update((gist, detail.get("line")))
        text = memory.text if len(memory.text) <= room else memory.text[: room - 1] + "…"
        shown.append(show(memory) | {"text": text, "failure": urgency == 1})
        budget = room - len(text)
    return shown


def due_at(memory: Memory) -> int:
    return int(memory.facts.get("due_at") or 0)


def _time(item: Item) -> int:
    return item.memory.at if item.urgency else due_at(item.memory)
