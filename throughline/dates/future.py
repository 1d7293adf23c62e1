"""The day that a promise is due."""

import re
from datetime import date, datetime, timedelta

from throughline.dates.spelling import DAYS_FROM_NOW, WEEKDAYS, Date, date_in, length_at, month_end

_TIME_WORDS = frozenset({*WEEKDAYS, *DAYS_FROM_NOW, *"day week weekend month year eod shortly".split()})
_WEEKDAY_STARTS = {name[:end]: name for name in WEEKDAYS if name.endswith("day") for end in range(3, len(name))}
_LEAD_INS = frozenset("by on next before this in within".split())


def due_in(words: list[str], said: datetime) -> date | None:
    """Find the day, on or after it was said, that a promise names.

    In "the Friday report tomorrow" one time is the subject and one the deadline, so the surest comes first.
    """
    places = [
        index
        for index, word in enumerate(words)
        if word in _TIME_WORDS or words[index - 1] in _LEAD_INS or word[0].isdigit()
    ]
    try:
        found = [(_sureness(words, index), day) for index in places if (day := _due_at(words, index, said))]
        if (dated := date_in(words)) and (day := _due_on(dated, words[dated.words.start - 1], said.date())):
            found.insert(0, (_sureness(words, dated.words.start), day))
    except (ValueError, OverflowError):
        return None
    return max(found, key=lambda pair: pair[0])[1] if found else None


def _sureness(words: list[str], index: int) -> int:
    before = words[max(0, index - 2) : index]
    return 2 if not {"by", "before", "until"}.isdisjoint(before) else int(words[index] in DAYS_FROM_NOW)


def _due_on(found: Date, before: str, today: date) -> date | None:
    years = [found.year] if found.year else [today.year, today.year + 1]
    days = [date(year, found.month, found.day) if found.day else month_end(year, found.month) for year in years]
    if not found.day and before == "before":
        days = [day.replace(day=1) for day in days]
    due = next((day for day in days if day >= today), None)
    # A day just past is what the promise is about, not next year's deadline.
    return due if due and (found.year or before in ("by", "before", "until") or (due - today).days < 300) else None


def given_day(words: list[str], now: datetime) -> date | None:
    """Read a due date that is given by itself, and so is meant even if it is past or far off."""
    try:
        if (found := date_in(words)) and found.day:
            day = date(found.year or now.year, found.month, found.day)
            return day if found.year or (now.date() - day).days < 65 else day.replace(year=day.year + 1)
    except ValueError:
        return None
    if len(words) == 1 and words[0] in DAYS_FROM_NOW:
        return now.date() + timedelta(DAYS_FROM_NOW[words[0]])
    return due_in(words, now)


def _due_at(words: list[str], index: int, said: datetime) -> date | None:
    today, word = said.date(), words[index]
    before, after = words[index - 1] if index else "", words[index + 1 : index + 3]
    if after[:1] == ["s"] or before == "last":  # "Friday's invoice"
        return None
    if before in ("by", "on", "next", "before"):
        word = _WEEKDAY_STARTS.get(word, word)
    if word.isdecimal() and len(word) < 3 and after[:1] in (["business"], ["working"]):
        weekdays = (day for ahead in range(1, 200) if (day := today + timedelta(ahead)).weekday() < 5)
        return list(weekdays)[int(word) - 1]
    if word == "year" and "end" in words[max(0, index - 3) : index]:
        return date(today.year, 12, 31)
    if word in WEEKDAYS:
        ahead = (WEEKDAYS[word] - today.weekday()) % 7
        if before == "next" or after == ["next", "week"] or words[index - 2 : index] == ["next", "week"]:
            ahead = WEEKDAYS[word] + 7 - today.weekday()
        return today + timedelta(ahead or (0 if before in ("by", "this") else 7))
    if DAYS_FROM_NOW.get(word, -1) >= 0:
        return today + timedelta(DAYS_FROM_NOW[word] + (words[index - 2 : index] == ["day", "after"]))
    if word in ("eod", "shortly") or (before == "this" and word in ("morning", "afternoon", "evening")):
        return today
    if before in ("in", "within") and (length := length_at(words, index)):
        return (said + length[0]).date()
    ends = before in ("this", "next") or "end" in words[max(0, index - 3) : index]
    if ends and word in ("day", "week", "weekend", "month") and not any(later in WEEKDAYS for later in after):
        if word == "month":
            month = today.replace(day=1) + timedelta(32 * (before == "next"))
            return month_end(month.year, month.month)
        return today if word == "day" else today + timedelta(6 - today.weekday() + 7 * (before == "next"))
    if before == "the" and re.fullmatch(r"\d\d?(st|nd|rd|th)", word) and words[index - 2] in ("by", "on", "before"):
        month = today.replace(day=1) + timedelta(32 * (int(word[:-2]) < today.day))
        return month.replace(day=int(word[:-2]))
    return None
