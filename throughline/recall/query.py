"""Read a query as a person means it. Nothing in it is syntax."""

import re
from datetime import datetime
from typing import NamedTuple

from throughline.dates.past import Period, period_in
from throughline.dates.spelling import spelled_out
from throughline.errors import UsageError
from throughline.store.terms import spell_signs, stem, tokens_of
from throughline.words import is_unspaced, runs_of, words_of

MAX_LENGTH = 20_000
_MAX_CONCEPTS = 64

STOP_WORDS = frozenset(
    """a about above after again all also am an and any anyone anything are as at be because been before being between
    both but by can could d did didn do does doesn doing don down during each else ever few for from further had has
    have having he her here hers herself him himself his how i if in into is isn it its itself just ll m many may me
    might more most much must my myself no nor not now of off on once only or other our ours out over own please re s
    same shall she should since so some someone something such t than that the their theirs them themselves then there
    these they this those through to too under until up us ve very was wasn we were what when where whether which while
    who whom whose why will with would yet you your yours yourself""".split()
)
# These add to a match, and make none by themselves: the verbs of any question, and other languages' stop words.
_LIGHT = frozenset(
    map(
        stem,
        """kind type sort thing happen say tell mention talk discuss think feel know like likely get go make take give
        use decide find recently status news latest update remember remind describe according consider need want plan
        way time hi hello hey thanks ok okay show still already last first long often far new good best come look done
        summary summarize summarise recap wrong tomorrow tonight
        der das dem ein eine und ist sind haben wann wie wo wer welche wurde wir ich du mit von zu im fur
        el la los las un una que cual cuando donde como quien es esta de del en por para se le les est quand ou
        quel quelle qui quoi des au ce nous vous o os um uma qual quando onde foi il lo di che dove cosa het een
        wat wanneer waar что когда где как кто какои в на с по и мы""".split(),
    )
)
_PARTICLES = "[\u3041-\u3096的了吗呢吧是在有和我你他她们这那什么哪谁几怎]"
_OPERATORS = ("AND", "OR", "NOT", "NEAR")


class Concept(NamedTuple):
    """Something that the query asks for. A line has it if it holds all the terms."""

    terms: tuple[str, ...]
    word: str  # as it was typed, folded
    role: str = "word"  # or "name", "identifier", "pair" of unspaced characters, "date", "light"

    @property
    def is_core(self) -> bool:
        """Whether a line that has it, and nothing else of the query, is an answer."""
        return self.role not in ("light", "date")


class Query(NamedTuple):
    concepts: list[Concept]
    period: Period | None
    is_question: bool  # as opposed to a list of keywords, any of which will do
    asks_when: bool


def parse(text: str, now: datetime) -> Query:
    if len(text) > MAX_LENGTH:
        raise UsageError(f"the query is longer than {MAX_LENGTH:,} characters: shorten it")
    chunks = [(chunk, words_of(chunk)) for chunk in re.sub(r"['’]s\b", "", spell_signs(text)).split()]
    words = [word for _, parts in chunks for word in parts]
    period = period_in(words, now)
    dated = period.words if period else range(0)
    concepts: list[Concept] = []
    position = 0
    for chunk, parts in chunks:
        concepts += _concepts(chunk, parts, "date" if position in dated else "", opens=position == 0)
        position += len(parts)
    if not period and is_unspaced(text):
        period = period_in(words_of(spelled_out(text)), now)
    if not any(concept.is_core for concept in concepts) and not period:
        concepts = [concept._replace(role="word") for concept in concepts]
    if words and not concepts and not period:  # "The Who", "don't"
        concepts = [Concept(tuple(map(stem, words[:_MAX_CONCEPTS])), "", "identifier")]
    unique = list({concept.terms: concept for concept in concepts}.values())[:_MAX_CONCEPTS]
    asks_when = words[:1] == ["when"] or words[:2] in (["how", "long"], ["what", "day"], ["what", "date"])
    return Query(unique, period, "?" in text or not STOP_WORDS.isdisjoint(words), asks_when)


def has_subject(text: str) -> bool:
    """Whether a message is about anything, unlike "ok, thanks"."""
    return any(
        concept.is_core for chunk in text.split() for concept in _concepts(chunk, words_of(chunk), "", opens=True)
    )


def subjects_of(text: str) -> set[str]:
    """Return the terms of the words that say what a text is about."""
    terms = {stem(token) for token in tokens_of(text) if token not in STOP_WORDS and len(token) > 1}
    return terms - _LIGHT


def _concepts(chunk: str, parts: list[str], role: str, *, opens: bool) -> list[Concept]:
    if is_unspaced(chunk):
        found = [_unspaced(run) if run else [Concept((stem(word),), word)] for run, word in runs_of(parts)]
        return [concept for concepts in found for concept in concepts]
    parts = [part for part in parts if part not in ("http", "https", "www")] or parts
    joined, terms = "".join(parts), tuple(map(stem, parts[:_MAX_CONCEPTS]))
    if len(parts) == len(joined) > 1 and joined.isalpha():  # "a.m.", "U.S."
        return [Concept(terms, joined, "light")]
    if (len(parts) > 1 and re.search(r"\d|\w[.@_]\w|://|/\w+/", chunk)) or joined.isdecimal():
        return [Concept(terms, joined, role or ("identifier" if _identifies(chunk, parts) else "word"))]
    if len(parts) == 2 and "-" in chunk and not role:  # "Wi-Fi" may be stored in one word or two
        return [Concept((stem(word),), word, "pair") for word in (*parts, joined) if word not in STOP_WORDS]
    concepts = []
    for word in parts:
        shouted = chunk.isupper() and len(word) > 1
        term = stem(word)
        if word in STOP_WORDS and not (role or shouted or (chunk.istitle() and not opens and word in ("may", "will"))):
            continue
        if role:
            concepts += [Concept((term,), word, role)] if word == "may" or word not in STOP_WORDS else []
        elif chunk in _OPERATORS or term in _LIGHT:
            concepts.append(Concept((term,), word, "light"))
        else:
            named = not opens and not (shouted and len(word) <= 3) and chunk.lstrip("\"'“‘(")[:1].isupper()
            concepts.append(Concept((term,), word, "name" if named else "word"))
    return concepts


def _identifies(chunk: str, parts: list[str]) -> bool:
    """An amount, a time of day or "COVID-19" has too many spellings to be insisted on."""
    if parts[0].isdecimal():
        return chunk.startswith("#") or len(parts[0]) >= 5 or chunk.rstrip(".").count(".") >= 2
    return not (len(parts) == 2 and parts[0].isalpha() and len(parts[0]) > 3 and len(parts[1]) <= 2)


def _unspaced(run: str) -> list[Concept]:
    """Pairs of characters stand in for words. One with a particle in it may span two words, so it counts for little."""
    pairs = list(map(str.__add__, run, run[1:]))
    lone = [part for part in re.split(_PARTICLES, run) if len(part) == 1] if pairs else [run]
    return [Concept((part,), "", "light" if re.search(_PARTICLES, part) and pairs else "pair") for part in pairs + lone]
