"""What a store's index holds for a memory, and the expression that selects from it. Only the operators differ."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import orjson

from throughline.model import KINDS, Memory
from throughline.store.base import Selection
from throughline.store.numbering import FLAGS, THREAD_SHIFT
from throughline.store.terms import analyse, labels_of

MAX_COMPLETIONS = 20
EVERY_KIND = frozenset(f"kind:{kind}" for kind in KINDS)

Placed = tuple[int, Memory]


class Syntax(NamedTuple):
    quote: str
    both: str
    either: str
    but_not: str

    def any_of(self, labels: frozenset[str]) -> str:
        return f"({self.either.join(map(token_of, labels)) or '_'})"

    def match(self, selection: Selection, terms: Sequence[str] = ()) -> str:
        """Return nothing where there is no condition. Times are left to the caller."""
        own, each_of, _ = selection.view
        conditions = [*(f"{self.quote}{term}{self.quote}" for term in terms), *map(self.any_of, selection.having)]
        if each_of:
            conditions.append(f"({self.any_of(own)}{self.either}({self.both.join(map(self.any_of, each_of))}))")
        match = self.both.join(conditions)
        if selection.without:
            return f"({match or self.any_of(EVERY_KIND)}){self.but_not}{self.any_of(selection.without)}"
        return match


def indexed(placed: list[Placed]) -> Iterator[tuple[int, Memory, str | None, list[str], str]]:
    """Yield each memory with its flagged number, its detail as JSON, its terms and its labels."""
    known: dict[tuple[object, ...], str] = {}
    for number, memory in placed:
        terms, flags, failed = analyse(memory)
        detail = orjson.dumps(memory.detail).decode() if memory.detail else None
        alike = (number >> THREAD_SHIFT, memory.type, memory.delivered_to, memory.mirror, detail, failed)
        labels = known.get(alike) or known.setdefault(alike, " ".join(map(token_of, labels_of(memory, failed))))
        yield number & ~FLAGS | flags, memory, detail, terms, labels


def vocabulary_of(terms: set[str]) -> list[str]:
    """Characters of unspaced text and their pairs are left out: they are many, and no spelling is guessed from them."""
    return sorted(term for term in terms if len(term) > 2 or term.isascii())


def json_array(values: Iterable[object]) -> str:
    return orjson.dumps(list(values)).decode()


def range_of(prefix: str) -> tuple[str, str]:
    """Return the bounds between which all that starts with a prefix is sorted."""
    return prefix, f"{prefix}\U0010ffff"


@lru_cache(4096)
def token_of(label: str) -> str:
    """No word of a text can take this form."""
    return f"_{label.encode(errors='replace').hex()}"
