"""Find the memories that best answer a query."""

from collections import Counter
from datetime import datetime, timedelta
from typing import NamedTuple, Protocol

from throughline import times
from throughline.model import Memory
from throughline.recall.matching import Match, is_about_nothing_stored, matches_of
from throughline.recall.query import Query, parse
from throughline.recall.ranking import Span, scores_of
from throughline.recall.updates import newer_first
from throughline.store import Selection, Store, numbering
from throughline.store.numbering import DERIVED, THREAD_SHIFT

_SPARE = 30  # more than asked for are fetched, as their exact times and their text can change the order
# Bonuses, in the units of the ranking, for when a line was said.
_ON_A_RECENT_DAY, _ON_THE_DATE, _ON_THE_LAST_SUCH_DATE = 10.0, 5.3, 4.0
_SOON_AFTER, _IN_AN_EARLIER_YEAR, _ON_THE_WEEKDAY = 3.0, 2.8, 1.0
_CROWDING = 0.12


class Hit(NamedTuple):
    score: float
    number: int | None
    memory: Memory


class Meaning(Protocol):
    def likeness(self, query: str, selection: Selection) -> "Likeness": ...


class Likeness(Protocol):
    def nearest(self, limit: int, *, alone: bool) -> list[int]:
        """Return the memories that are close enough to be shown; `alone` if no word of the query matches."""

    def add_to(self, scores: dict[int, float]) -> None: ...


def search(
    store: Store, text: str, selection: Selection, limit: int, now: datetime, meaning: Meaning | None = None
) -> list[Hit]:
    query = parse(text, now)
    matches = matches_of(store, query, selection)
    spans = _spans(query)
    if query.period and not any(concept.is_core for concept in query.concepts):
        return _of_period(store, query, matches, selection, spans[0], limit)
    unmatched = is_about_nothing_stored(query, matches)
    likeness = meaning.likeness(text, selection) if meaning and query.concepts else None
    similar = likeness.nearest(limit + _SPARE, alone=unmatched) if likeness else []
    if unmatched and not similar:
        return []
    scores = scores_of([] if unmatched else matches, store.size(), spans, query.asks_when, limit, similar)
    if likeness:
        likeness.add_to(scores)
    if frozenset({"type:commitment"}) not in selection.having:
        scores = {number: score for number, score in scores.items() if not number & DERIVED}
    hits = _best(store, scores, spans, selection, limit + _SPARE)
    return (hits if query.period else newer_first(hits, matches))[:limit]


def _spans(query: Query) -> list[Span]:
    """A named day may be when a thing was said, or when it happened and was told of soon after."""
    if not (period := query.period):
        return []
    since, until = times.from_datetime(period.since), times.from_datetime(period.until)
    if period.form == "relative":
        return [(since, until, _ON_A_RECENT_DAY)]
    if period.form == "weekday":  # as likely to be a word of the line
        return [(since, until, _ON_THE_WEEKDAY)]
    spans = [
        (since, until, _ON_THE_DATE if period.form == "calendar" else _ON_THE_LAST_SUCH_DATE),
        (until, until + 8 * times.DAY, _SOON_AFTER),
    ]
    for years in range(1, 6) if period.form == "yearly" else ():
        back = timedelta(round(365.25 * years)) // timedelta(milliseconds=1)
        spans.append((since - back, until - back, _IN_AN_EARLIER_YEAR))
    return spans


def _best(store: Store, scores: dict[int, float], spans: list[Span], selection: Selection, wanted: int) -> list[Hit]:
    hopes = dict(scores)  # with the best bonus that a number's rough time allows
    for since, until, bonus in spans:
        lowest, highest = numbering.numbers_between(since, until)
        hopes.update({n: max(hopes[n], score + bonus) for n, score in scores.items() if lowest <= n <= highest})
    order = sorted(sorted(hopes, reverse=True), key=hopes.__getitem__, reverse=True)
    hits: list[Hit] = []
    for start in range(0, len(order), wanted):
        if len(hits) >= wanted and hopes[order[start]] <= sorted(hit.score for hit in hits)[-wanted]:
            break
        for number, memory in store.fetch(order[start : start + wanted]).items():
            if selection.since <= memory.at <= selection.until:
                bonus = max(
                    (bonus for since, until, bonus in spans if _said_in(store, memory, since, until - 1)), default=0
                )
                hits.append(Hit(scores[number] + bonus, number, memory))
    # Each further line of one thread counts for a little less, so that one long talk does not fill the answer.
    shown: Counter[int] = Counter()
    spread = []
    for hit in sorted(hits, key=rank):
        thread = (hit.number or 0) >> THREAD_SHIFT
        spread.append(hit._replace(score=hit.score - _CROWDING * min(shown[thread], 10)))
        shown[thread] += 1
    return sorted(spread, key=rank)


def _said_in(store: Store, memory: Memory, since: int, until: int) -> bool:
    if memory.at <= until:
        return since <= memory.at
    return memory.facts.get("first_at", memory.at) <= until and store.repeated_between(memory.id, since, until)


def rank(hit: Hit) -> tuple[float, int]:
    return -round(hit.score, 6), -hit.memory.at


def _of_period(
    store: Store, query: Query, matches: list[Match], selection: Selection, span: Span, limit: int
) -> list[Hit]:
    """Answer "what happened yesterday?" with that day, and "9 May" with the lines that say so."""
    assert query.period
    since, until = max(span[0], selection.since), span[1] - 1
    during = selection if selection.having else selection.with_any("type:line", "type:note", "is:failure")
    if any(concept.word == "wrong" for concept in query.concepts):
        during = during.with_any("is:failure")
    listed = store.latest(during._replace(since=since, until=until), limit)
    later_repeats = store.scan(during.with_any("is:repeated")._replace(since=until + 1))
    listed += [memory for memory in later_repeats if _said_in(store, memory, since, until)]
    dated = [set(match.numbers) for match in matches if match.concept.role == "date"]
    numbers = sorted(number for number in set.intersection(*dated) if not number & DERIVED) if dated else []
    naming = [memory for memory in store.fetch(numbers[-limit:]).values() if memory.at >= selection.since][::-1]
    if query.period.form == "relative":
        found = listed
    else:
        found = listed + naming if query.is_question and len(query.concepts) > len(dated) else naming + listed
    return [Hit(0.0, None, memory) for memory in {memory.id: memory for memory in found}.values()][:limit]
