"""Find the promises in a key line, and when each is due."""

import re
from collections.abc import Callable
from datetime import datetime, time, timedelta, tzinfo
from functools import cache

from ahocorasick_rs import AhoCorasick

from throughline import times
from throughline.dates.future import due_in, given_day
from throughline.dates.spelling import length_at, spelled_out
from throughline.distill.key_lines import sentences_of
from throughline.model import Json
from throughline.words import words_of

_CLOCK = r"\b(?:(at|by|before|um|bis) )?(\d\d?)(?:[:.](\d\d))? ?([ap]\.?m\b|uhr\b)?"


class Promises:
    def __init__(self, rules: Json) -> None:
        self._rules = rules
        hints = [hint.lower() for hint in rules["hints"]]
        # An empty hint, which the library refuses, is in every text.
        self._hinted: Callable[[str], object] = AhoCorasick(hints).find_matches_as_indexes if all(hints) else len

    def find(self, line: str) -> list[tuple[int, str]]:
        """Return each promise with its place in the line."""
        if not self._hinted(line.lower()):
            return []
        return [
            (place, sentence)
            for place, sentence in enumerate(sentences_of(line))
            if self._hinted(lowered := sentence.lower())
            and self._any("patterns", lowered)
            and not self._any("unless", lowered)
        ]

    def _any(self, name: str, lowered: str) -> bool:
        return any(_compiled(pattern).search(lowered) for pattern in self._rules[name])


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Ignoring case is slow to compile and to run, so it is asked for only where a pattern needs it."""
    return re.compile(pattern, 0 if pattern.islower() else re.I)


def terms_of_promise(text: str, said_at: int, zone: tzinfo | None, *, given: bool = False) -> Json:
    """Return the detail of an open commitment. It is due at the end of its day, unless it names an hour.

    If the text is `given` as the due date itself, that may be past.
    """
    said = times.to_local(said_at, zone)
    if given and re.match(r"\d{4}-\d\d-\d\d[T ]\d", text):
        return _due(times.to_local(times.parse_since(text, zone), zone))
    words = words_of(spelled_out(text))
    for place, word in enumerate(words):
        if word in {"in", "within"} and (span := length_at(words, place + 1)) and span[0] < timedelta(1):
            return _due(said + span[0])
    day, hour = given_day(words, said) if given else due_in(words, said), _hour(text)
    if not day and hour is not None:
        day = said.date() + timedelta(hour < said.time())
    if not day:
        return {"status": "open", "due": None, "due_at": None}
    return _due(datetime.combine(day, time(23, 59, 59) if hour is None else hour, zone))


def _due(moment: datetime) -> Json:
    return {"status": "open", "due": moment.date().isoformat(), "due_at": times.from_datetime(moment)}


def _hour(text: str) -> time | None:
    if "noon" not in text and not _compiled("[0-9]").search(text):
        return None
    lowered = text.lower() if "afternoon" in text else text.lower().replace("noon", "12:00")
    for clock in _compiled(_CLOCK).finditer(lowered):
        hour, minute, half = int(clock[2]), int(clock[3] or 0), clock[4] or ""
        if (half or (clock[1] and ":" in clock[0])) and hour < 24 and minute < 60:
            return time(hour % 12 + 12 * (half[0] == "p") if half[:1] in ("a", "p") else hour, minute)
    return None
