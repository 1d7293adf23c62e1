"""What every store does."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from throughline import times
from throughline.model import Memory, View


class Selection(NamedTuple):
    """The memories in a view with a label from each set in `having`, none in `without`, and a time in the range."""

    view: View
    having: tuple[frozenset[str], ...] = ()
    since: int = 0
    until: int = times.LATEST
    without: frozenset[str] = frozenset()

    def with_any(self, *labels: str) -> "Selection":
        return self._replace(having=(*self.having, frozenset(labels))) if labels else self


class Store(Protocol):
    def transaction(self) -> AbstractContextManager[None]:
        """All the writes inside happen, durably, or none does."""

    def add(self, memories: Sequence[Memory]) -> None:
        """File memories whose ids are new. Those of a session come in the order in which they were said."""

    def replace(self, changes: Mapping[str, Memory]) -> None:
        """Put a memory in place of each id. It keeps its neighbours unless its origin or time changes."""

    def remove(self, ids: Collection[str]) -> None: ...

    def get(self, ids: Collection[str]) -> list[Memory]: ...

    def starting_with(self, prefix: str) -> list[Memory]:
        """Return the memories whose id starts so, whoever may see them."""

    def sessions_starting_with(self, prefix: str) -> set[str]:
        """Return those that have a memory."""

    def of_session(self, session: str) -> list[Memory]: ...

    def add_occurrences(self, of: str, occurrences: Sequence[Memory]) -> None:
        """Record when, and to whom, a memory was said again. Their text is not kept."""

    def repeated_between(self, memory_id: str, since: int, until: int) -> bool:
        """Whether one of a memory's occurrences lies in that time."""

    def occurrences(self, ids: Collection[str] | None = None) -> Iterator[tuple[str, Memory]]:
        """Yield the occurrences of some memories or of all, each with the id of its memory."""

    def add_tombstones(self, tombstones: Mapping[str, int]) -> None:
        """Each is a memory's id, or "session:…" or the like, with the time at which it was forgotten."""

    def tombstones(self, names: Collection[str] | None = None) -> dict[str, int]: ...

    def retired(self, ids: Collection[str]) -> set[str]:
        """Return those of the ids that are occurrences or tombstones, and so must not be filed again."""

    def postings(self, terms: Sequence[str], selection: Selection) -> list[int]:
        """Return the numbers of the memories that hold all the terms, rising. Times may be matched loosely."""

    def known_terms(self, terms: Iterable[str], prefix: str = "") -> list[str]:
        """Return those of the terms that are in the vocabulary, and a few that start with the prefix."""

    def fetch(self, numbers: Collection[int]) -> dict[int, Memory]: ...

    def actions_in(self, turns: Collection[int]) -> dict[int, Memory]:
        """Return the actions of those turns by number, whoever may see them."""

    def scan(self, selection: Selection) -> Iterator[Memory]:
        """Yield the selected memories, roughly oldest first."""

    def latest(self, selection: Selection, limit: int) -> list[Memory]:
        """Return the newest memories, newest first."""

    def overdue(self, view: View, now: int, limit: int) -> list[Memory]:
        """Return the open commitments that were due before `now`, the last to fall due first."""

    def size(self) -> tuple[int, int]:
        """Return the number of memories, and of threads."""

    def without_vector(self, limit: int) -> dict[int, Memory]: ...

    def put_vectors(self, vectors: Iterable[tuple[int, bytes]]) -> None: ...

    def vectors(self) -> list[tuple[int, bytes]]:
        """Return every vector, by rising number."""

    def drop_vectors(self) -> None: ...

    def revision(self) -> object:
        """Return a value that changes when anyone writes."""

    def tidy(self, *, erase: bool = False) -> None:
        """Compact the index. To `erase` is also to leave no byte of what was removed. Not inside a transaction."""

    def close(self) -> None: ...
