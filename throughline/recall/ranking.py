"""Score memories from their numbers alone: by their own words, their neighbours', their thread's and their date.

The weights are log-odds. docs/benchmarks.md says how they were fitted.
Numbers differ little in their low bits, which slows a set far more than a dict, so dicts stand in for sets here.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from math import log, sqrt

from throughline.recall.matching import Match
from throughline.store import numbering
from throughline.store.numbering import ACTION, ASKS, FLAGS, NAMES_A_TIME, THREAD_SHIFT, TURN_BITS, TURN_SHIFT

# What a word is worth to a line, times its rarity, by where it stands.
_IN_THE_LINE, _IN_ITS_TURN, _IN_A_QUESTION_BEFORE = 1.8, 1.0, 1.8
_TURNS_AWAY = ((-2, 0.35), (-1, 0.5), (2, 0.65), (1, 1.05))  # by how far the line is after it, least worth first
_IN_ITS_THREAD = 3.9
_SHARE_OF_ROLE = {"light": 0.4, "date": 0.7}
# What a line gains or loses by itself.
_HAS_EVERY_WORD, _IN_ITS_HEADING = 0.8, 0.9
_IS_A_QUESTION, _IS_AN_ACTION = -0.7, -1.5
_HAS_A_TIME, _HAS_THE_TIME_ASKED_FOR = 0.5, 1.5
_CANDIDATES = 1000
_LONG = 1500  # postings; from here on it is cheaper to look candidates up than to go through them

Span = tuple[int, int, float]  # since, until, bonus


def scores_of(
    matches: list[Match], size: tuple[int, int], spans: list[Span], asks_when: bool, wanted: int, also: Collection[int]
) -> dict[int, float]:
    """Score the likeliest memories, and those in `also`. `size` is the store's count of memories and threads."""
    matches = [match for match in matches if match.numbers]
    by_line = dict.fromkeys(chain(_candidates(matches, spans, max(_CANDIDATES, 2 * wanted)), also), 0.0)
    by_turn = {number >> TURN_SHIFT: 0.0 for number in by_line}
    by_thread = {turn >> TURN_BITS: 0.0 for turn in by_turn}
    turns, total = sorted(by_turn), 0.0
    core_words: Counter[int] = Counter()
    for match in matches:
        share = _SHARE_OF_ROLE.get(match.concept.role, 1)
        weight = share * _rarity(len(match.numbers), size[0])
        total += weight
        counts, holding = _thread_counts(match.numbers, by_thread)
        thread_weight = share * _IN_ITS_THREAD * _rarity(holding, size[1])
        for thread in _among(by_thread, counts):
            by_thread[thread] += thread_weight * counts[thread] / (counts[thread] + 1)
        numbers = _near(match.numbers, turns)
        credit = _credit(numbers)
        for turn in _among(credit, turns):
            by_turn[turn] += weight * credit[turn]
        for number in (holders := _among(by_line, numbers)):
            by_line[number] += weight * (_IN_THE_LINE - credit[number >> TURN_SHIFT])
        core_words.update(holders if match.concept.is_core else ())

    scale = 1 / sqrt(max(total, 1))
    timed = _HAS_THE_TIME_ASKED_FOR if asks_when else _HAS_A_TIME
    priors = [
        _IS_A_QUESTION * bool(f & ASKS) + timed * bool(f & NAMES_A_TIME) + _IS_AN_ACTION * bool(f & ACTION)
        for f in range(FLAGS + 1)
    ]
    scores = {
        number: scale * (own + by_turn[number >> TURN_SHIFT] + by_thread[number >> THREAD_SHIFT])
        + priors[number & FLAGS]
        for number, own in by_line.items()
    }
    for number in dict.fromkeys(_among(scores, chain.from_iterable(match.headed for match in matches))):
        scores[number] += _IN_ITS_HEADING
    core = sum(match.concept.is_core for match in matches)
    for number, held in core_words.items():
        if held == core > 1:
            scores[number] += _HAS_EVERY_WORD
    return scores


def _among(known: Mapping[int, object], numbers: Iterable[int]) -> list[int]:
    return [number for number in numbers if number in known]


def _rarity(count: int, among: int) -> float:
    return log(1 + (max(among - count, 0) + 0.5) / (count + 0.5))


def _thread_counts(numbers: list[int], threads: Iterable[int]) -> tuple[Mapping[int, int], int]:
    """Return how often a word comes up in each of the threads, and in how many threads of all."""
    if len(numbers) < _LONG:
        counts = Counter([turn >> TURN_BITS for turn in {number >> TURN_SHIFT: None for number in numbers}])
        return counts, len(counts)
    sample = range(1, len(numbers), len(numbers) // 200)
    changes = sum(numbers[place] >> THREAD_SHIFT != numbers[place - 1] >> THREAD_SHIFT for place in sample)
    return {
        thread: bisect_left(numbers, (thread + 1) << THREAD_SHIFT) - bisect_left(numbers, thread << THREAD_SHIFT)
        for thread in threads
    }, 1 + len(numbers) * changes // len(sample)


def _near(numbers: list[int], turns: list[int]) -> list[int]:
    """Return at least those within two turns of the given ones, which rise."""
    if len(numbers) < _LONG:
        return numbers
    near: list[int] = []
    end = 0
    for turn in turns:
        start = bisect_left(numbers, (turn - 2) << TURN_SHIFT, end)
        end = bisect_left(numbers, (turn + 3) << TURN_SHIFT, start)
        near += numbers[start:end]
    return near


def _credit(numbers: list[int]) -> dict[int, float]:
    """What a word in some turns is worth to each turn around them. An answer often follows its subject."""
    held = dict.fromkeys([number >> TURN_SHIFT for number in numbers], _IN_ITS_TURN)
    credit = {turn + offset: worth for offset, worth in _TURNS_AWAY for turn in held}
    credit |= held
    credit |= {(number >> TURN_SHIFT) + 1: _IN_A_QUESTION_BEFORE for number in numbers if number & ASKS}
    return credit


def _candidates(matches: list[Match], spans: list[Span], limit: int) -> dict[int, None]:
    """Take all that hold a rare word, and of those with only common words the newest that hold the most."""
    lists = sorted((match.numbers for match in matches if match.concept.is_core), key=len)
    chosen = _likeliest(lists, limit)
    if sum(map(len, lists)) > limit:
        for since, until, _ in spans[:2]:
            lowest, highest = numbering.numbers_between(since, until)
            within = [numbers[bisect_left(numbers, lowest) : bisect_right(numbers, highest)] for numbers in lists]
            chosen |= _likeliest(sorted(within, key=len), limit // 2)
    return chosen


def _likeliest(lists: list[list[int]], limit: int) -> dict[int, None]:
    chosen: dict[int, None] = {}
    while lists and len(chosen) + len(lists[0]) <= limit:
        chosen |= dict.fromkeys(lists[0])
        lists = lists[1:]
    if not lists:
        return chosen
    seen = dict.fromkeys(lists[0])
    further: Counter[int] = Counter()  # how many common words each has beyond its first
    for numbers in lists[1:]:
        further.update(_among(seen, numbers))
        if numbers is not lists[-1]:  # the last is the longest, and no other is compared with it
            seen |= dict.fromkeys(numbers)
    room = limit // 3 if chosen else limit // 2
    for least in range(max(further.values(), default=0), -1, -1):
        level = sorted([number for number, count in further.items() if count >= least]) if least else lists[0]
        chosen |= dict.fromkeys(level[-room:])
        if (room := room - len(level)) <= 0:
            break
    return chosen
