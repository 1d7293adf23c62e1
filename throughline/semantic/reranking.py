"""Let a reranker read the best few lines, each after the turn before it, and add its opinion to their scores."""

from heapq import nlargest

from throughline.semantic.reranker import Reranker
from throughline.semantic.vectors import Likeness, VectorIndex
from throughline.store import Selection, Store
from throughline.store.numbering import ACTION, DERIVED, THREAD_SHIFT

# What its log-odds are worth, in the units of the ranking: the line's own, and its thread's best.
# Chosen from a grid of nine on LoCoMo; the gain holds on each conversation when it is left out of the choice.
_OWN, _THREAD = 0.2, 0.8
_LINES = 20
_LEAD_IN = 200  # characters of the turn before, which often names what the line calls "it"


class RerankedIndex:
    def __init__(self, store: Store, vectors: VectorIndex, reranker: Reranker) -> None:
        self._store, self._vectors, self._reranker = store, vectors, reranker

    def likeness(self, query: str, selection: Selection) -> "RerankedLikeness":
        return RerankedLikeness(self._store, self._vectors.likeness(query, selection), self._reranker, query)


class RerankedLikeness:
    def __init__(self, store: Store, likeness: Likeness, reranker: Reranker, query: str) -> None:
        self._store, self._likeness, self._reranker, self._query = store, likeness, reranker, query
        self.nearest = likeness.nearest

    def add_to(self, scores: dict[int, float]) -> None:
        """What is not read gains as little as the worst that is, and so stays behind."""
        self._likeness.add_to(scores)
        passages = self._passages(nlargest(_LINES, scores, key=lambda number: (scores[number], number)))
        odds = dict(zip(passages, self._reranker.scores(self._query, list(passages.values())), strict=True))
        threads = {number >> THREAD_SHIFT: odds[number] for number in sorted(odds, key=odds.__getitem__)}
        gains = {number: _OWN * own + _THREAD * threads[number >> THREAD_SHIFT] for number, own in odds.items()}
        least = min(gains.values(), default=0)
        for number in scores:
            scores[number] += gains.get(number, least)

    def _passages(self, numbers: list[int]) -> dict[int, str]:
        before = {
            number: [other for other in self._likeness.in_turn_before(number) if not other & (ACTION | DERIVED)]
            for number in numbers
        }
        memories = self._store.fetch(set(numbers).union(*before.values()))

        def lead_in(number: int) -> str:
            return " ".join(memories[other].text for other in before[number] if other in memories)[-_LEAD_IN:]

        return {
            number: f"{lead_in(number)} {memories[number].text}".strip() for number in numbers if number in memories
        }
