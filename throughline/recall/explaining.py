"""Say which words of a query a hit owes its place to, in the terms that the ranking weighs."""

from datetime import datetime

from throughline import times
from throughline.model import Json
from throughline.recall.matching import Match, matches_of
from throughline.recall.query import parse
from throughline.recall.search import Hit
from throughline.store import Selection, Store
from throughline.store.numbering import THREAD_SHIFT, TURN_SHIFT


def explain(store: Store, text: str, selection: Selection, hit: Hit, now: datetime) -> Json:
    query = parse(text, now)
    words = [
        {
            "word": match.concept.word or " ".join(match.concept.terms),
            "found": _nearest(match, hit.number or 0),
            "held_by": len(match.numbers),
        }
        for match in matches_of(store, query, selection)
    ]
    period = query.period
    in_period = period and times.from_datetime(period.since) <= hit.memory.at < times.from_datetime(period.until)
    return {"words": words if hit.number else [], "in_named_period": in_period}


def _nearest(match: Match, number: int) -> str:
    if number in match.numbers:
        return "heading" if number in match.headed else "text"
    turns = [abs((other >> TURN_SHIFT) - (number >> TURN_SHIFT)) for other in match.numbers]
    if min(turns, default=3) <= 2:
        return "neighbour"
    return "thread" if any(other >> THREAD_SHIFT == number >> THREAD_SHIFT for other in match.numbers) else "nowhere"
