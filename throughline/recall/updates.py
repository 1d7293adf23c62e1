"""Of two lines that state the same thing with different values, put the newer first."""

import re
from bisect import bisect_left
from itertools import filterfalse
from typing import TYPE_CHECKING, NamedTuple

from throughline.dates.spelling import MONTHS, WEEKDAYS
from throughline.recall.matching import Match
from throughline.recall.query import STOP_WORDS
from throughline.store.numbering import THREAD_SHIFT
from throughline.store.terms import stem, tokens_of

if TYPE_CHECKING:
    from throughline.recall.search import Hit

_LEADERS = 5  # the hits whose being stale would mislead
_MAX_WORDS = 16  # a longer line states more than one thing
_STATES = frozenset(
    "up down on off open closed online offline enabled disabled not no failed passed paid unpaid".split()
)
_DAYS = frozenset({*WEEKDAYS, *MONTHS})


class _Statement(NamedTuple):
    subject: set[str]
    values: dict[str, set[str]]  # by sort


def newer_first(hits: list["Hit"], matches: list[Match]) -> list["Hit"]:
    core = [match for match in matches if match.numbers and match.concept.role != "light"]
    statements: dict[str, _Statement] = {}

    def statement(hit: "Hit") -> _Statement:
        return statements.get(hit.memory.id) or statements.setdefault(hit.memory.id, _statement(hit.memory.text))

    hits = list(hits)
    for place in range(min(_LEADERS, len(hits))):
        old = hits[place]
        if old.memory.type == "action" or len(statement(old).subject) > _MAX_WORDS:
            continue
        asked = [
            (match, 0 if _holds(match, old, 0) else THREAD_SHIFT) for match in core if _holds(match, old, THREAD_SHIFT)
        ]
        newer = [
            hit
            for hit in hits[place + 1 :]
            if hit.memory.at > old.memory.at
            and hit.memory.type != "action"
            and _answers_too(hit, asked)
            and _updates(statement(old), statement(hit))
        ]
        if newer:
            newest = max(newer, key=lambda hit: hit.memory.at)
            hits.remove(newest)
            hits.insert(place, newest._replace(score=old.score))
    return hits


def _holds(match: Match, hit: "Hit", shift: int) -> bool:
    group = (hit.number or 0) >> shift
    place = bisect_left(match.numbers, group << shift)
    return place < len(match.numbers) and match.numbers[place] >> shift == group


def _answers_too(hit: "Hit", asked: list[tuple[Match, int]]) -> bool:
    """It may be worded differently, but must have every name and number asked for, and most of the rest."""
    missed = 0
    for match, shift in asked:
        if not _holds(match, hit, shift):
            if match.concept.role != "word" or not match.concept.word.isalpha():
                return False
            missed += 1
    return 2 * missed < len(asked)


def _statement(text: str) -> _Statement:
    body = text.partition(": ")[2] if len(text.partition(": ")[2].split()) > 4 else text
    tokens = set(tokens_of(body))
    numbers = set(filterfalse(str.isalpha, tokens))
    clocked = numbers and re.search(r"\d[:.]\d\d\b|\d ?[ap]\.?m\b", body)
    values = {
        "clock": numbers if clocked else set(),
        "number": numbers if not clocked or re.search(r"\d{3}|\d\.\d", body) else set(),
        "day": tokens & _DAYS,
        "name": set(tokens_of(" ".join(re.findall(r"(?<=[a-z] )[A-Z][a-z]+", body)))),
        "state": tokens & _STATES,
    }
    return _Statement(set(map(stem, tokens.difference(STOP_WORDS, *values.values()))), values)


def _updates(old: _Statement, new: _Statement) -> bool:
    same_values = sum(len(old.values[sort] & new.values[sort]) for sort in ("name", "number"))
    shared, fewest = len(old.subject & new.subject) + same_values, min(len(old.subject), len(new.subject)) + same_values
    if any(old.values[sort] and new.values[sort] and old.values[sort] != new.values[sort] for sort in old.values):
        return shared > 0 and 2 * shared >= fewest
    # One word differs, as a colour or a place may.
    return shared > 0 and len(old.subject) == len(new.subject) <= len(old.subject & new.subject) + 1
