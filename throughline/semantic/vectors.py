"""How like a query each memory is, as an addition to its score by words."""

import numpy as np
from numpy.typing import NDArray

from throughline.semantic.embedder import SCALE, Embedder
from throughline.store import Selection, Store
from throughline.store.numbering import THREAD_SHIFT, TURN_SHIFT

# What a cosine is worth, in the units of the ranking: the line's own, the turn's before it, and its thread's best.
_OWN, _PREVIOUS, _THREAD = 3.6, 1.0, 3.6
_CLOSE, _CLOSE_WITH_NO_SHARED_WORD = 0.3, 0.4
_BLOCK = 16_384  # rows widened to floats at a time


class VectorIndex:
    def __init__(self, store: Store, model: str) -> None:
        self._store, self._embedder = store, Embedder(model, download=False)
        self._revision: object = None

    def likeness(self, query: str, selection: Selection) -> "Likeness":
        """Only what the selection admits is compared, so a hidden neighbour lends nothing."""
        if (revision := self._store.revision()) != self._revision:
            rows = self._store.vectors()
            self._numbers = np.array([number for number, _ in rows], dtype=np.int64)
            self._matrix = np.frombuffer(b"".join(vector for _, vector in rows), np.int8).reshape(
                len(rows), -1 if rows else 0
            )
            self._revision = revision
        numbers, matrix = self._numbers, self._matrix
        if selection != Selection(selection.view) or selection.view.each_of:
            admitted = np.isin(numbers, self._store.postings((), selection))
            numbers, matrix = numbers[admitted], matrix[admitted]
        vector = self._embedder.embed(query) / SCALE
        blocks = [matrix[start : start + _BLOCK] @ vector for start in range(0, len(matrix), _BLOCK)]
        return Likeness(numbers, np.concatenate(blocks) if blocks else np.zeros(0, np.float32))


class Likeness:
    def __init__(self, numbers: NDArray[np.int64], cosines: NDArray[np.float32]) -> None:
        self._numbers, self._cosines = numbers, cosines

    def nearest(self, limit: int, *, alone: bool) -> list[int]:
        close = np.flatnonzero(self._cosines >= (_CLOSE_WITH_NO_SHARED_WORD if alone else _CLOSE))
        return list(map(int, self._numbers[close[np.argsort(-self._cosines[close])[:limit]]]))

    def in_turn_before(self, number: int) -> list[int]:
        turn = number >> TURN_SHIFT
        start, end = np.searchsorted(self._numbers, [(turn - 1) << TURN_SHIFT, turn << TURN_SHIFT])
        return list(map(int, self._numbers[start:end]))

    def add_to(self, scores: dict[int, float]) -> None:
        if not len(self._numbers):
            return
        wanted = np.fromiter(scores, np.int64, len(scores))
        gain = (
            _OWN * self._best(0, wanted)
            + _PREVIOUS * self._best(TURN_SHIFT, (wanted >> TURN_SHIFT) - 1)
            + _THREAD * self._best(THREAD_SHIFT, wanted >> THREAD_SHIFT)
        )
        for number, added in zip(scores, gain.tolist(), strict=True):
            scores[number] += added

    def _best(self, shift: int, wanted: NDArray[np.int64]) -> NDArray[np.float32]:
        """Return the highest cosine in each wanted group. What has no vector yet counts as ordinarily alike."""
        groups = self._numbers >> shift
        starts = np.flatnonzero(np.diff(groups, prepend=-1))
        places = np.minimum(np.searchsorted(groups[starts], wanted), len(starts) - 1)
        best = np.maximum.reduceat(self._cosines, starts)[places]
        return np.where(groups[starts][places] == wanted, best, np.float32(_CLOSE))
