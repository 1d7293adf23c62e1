"""What stores share, whatever holds their rows: which number a memory gets, and when it keeps it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence

from throughline.model import Memory, Origin
from throughline.store.base import Selection
from throughline.store.index import Placed
from throughline.store.numbering import Thread


class NumberedStore(ABC):
    def add(self, memories: Sequence[Memory]) -> None:
        threads: dict[Origin, Thread] = {}
        touched: set[Thread] = set()
        placed = []
        for memory in memories:
            thread = threads.get(memory.origin) or self._last_thread(memory)
            while not thread or (number := thread.take(memory.at, memory.turn)) is None:
                thread = self._new_thread(memory)
            threads[memory.origin] = thread
            touched.add(thread)
            placed.append((number, memory))
        self._insert(placed)
        self._save_ends(touched)

    def replace(self, changes: Mapping[str, Memory]) -> None:
        stored = self._with_ids(changes)
        self._delete(stored)
        pairs = [(number, old, changes[old.id]) for number, old in stored]
        self._insert([(number, new) for number, old, new in pairs if (old.origin, old.at) == (new.origin, new.at)])
        self.add([new for _, old, new in pairs if (old.origin, old.at) != (new.origin, new.at)])

    def remove(self, ids: Collection[str]) -> None:
        self._delete(self._with_ids(ids))

    def get(self, ids: Collection[str]) -> list[Memory]:
        return [memory for _, memory in self._with_ids(ids)]

    def latest(self, selection: Selection, limit: int) -> list[Memory]:
        # Numbers follow time only roughly: the highest ones give a bound, and a second query the exact order.
        found = self._times_of_highest(selection, limit)
        return self._newest(selection._replace(since=min(found)), limit) if found else []

    @abstractmethod
    def _insert(self, placed: list[Placed]) -> None: ...

    @abstractmethod
    def _delete(self, placed: list[Placed]) -> None: ...

    @abstractmethod
    def _with_ids(self, ids: Collection[str]) -> list[Placed]: ...

    @abstractmethod
    def _last_thread(self, memory: Memory) -> Thread | None:
        """Return the last thread of the memory's origin that began in its hour or before."""

    @abstractmethod
    def _new_thread(self, memory: Memory) -> Thread:
        """Begin the next thread of the memory's hour."""

    @abstractmethod
    def _save_ends(self, threads: Collection[Thread]) -> None:
        """Record each thread's slot and turn, unless a later slot is recorded."""

    @abstractmethod
    def _times_of_highest(self, selection: Selection, limit: int) -> list[int]:
        """Return the times of the selected memories with the highest numbers."""

    @abstractmethod
    def _newest(self, selection: Selection, limit: int) -> list[Memory]:
        """Return the selected memories by falling time, and then by falling number."""
