"""The period that a question is about."""

import re
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from throughline.dates.spelling import DAYS_FROM_NOW, UNITS, WEEKDAYS, date_in, length_at, month_end, year_of

_JUST_BEFORE = frozenset({*WEEKDAYS, "day", "week", "weekend", "month"})  # "the week before 3 May" is near that date


class Period(NamedTuple):
    since: datetime
    until: datetime  # the first moment after it
    words: range  # those of the question that name it
    form: str  # "relative", "calendar", "yearly" if it names no year, or "weekday"


def period_in(words: list[str], now: datetime) -> Period | None:
    """Find the past period that a question names. `now` carries the user's time zone."""
    try:
        period = _calendar_period(words, now) or _relative_period(words, now)
    except (ValueError, OverflowError):  # 31 February, or a million days ago
        return None
    if not period or not period.words.start:
        return period
    before, rest = words[period.words.start - 1], words[period.words.stop :]
    if before == "since":
        return period._replace(until=now + timedelta(days=1), form="relative")
    if before == "before" and words[max(0, period.words.start - 2)] not in _JUST_BEFORE:
        return period._replace(since=period.since - timedelta(3650), until=period.since)
    if before in ("between", "from") and rest[:1] in (["and"], ["to"]) and (end := period_in(rest, now)):
        return period._replace(until=end.until, words=range(period.words.start, period.words.stop + end.words.stop))
    return period


def _calendar_period(words: list[str], now: datetime) -> Period | None:
    if found := date_in(words):
        first = date(found.year or now.year, found.month, found.day or 1)
        a_year_back = words[found.words.stop : found.words.stop + 2] == ["last", "year"]
        a_year_back |= words[found.words.start - 1] == "last" and not found.day and found.month == now.month
        if not found.year and (first > now.date() or a_year_back):
            first = first.replace(year=first.year - 1)
        last = first if found.day else month_end(first.year, first.month)
        return _days(first, last, now, found.words, "calendar" if found.year else "yearly")
    for index, word in enumerate(words):
        if index and words[index - 1] in ("in", "during", "since") and (year := year_of(word)):
            return _days(date(year, 1, 1), date(year, 12, 31), now, range(index, index + 1), "calendar")
    return None


def _relative_period(words: list[str], now: datetime) -> Period | None:
    today = now.date()
    for index, word in enumerate(words):
        following = words[index + 1] if index + 1 < len(words) else ""
        pair = range(index, index + 2)
        if DAYS_FROM_NOW.get(word, 1) <= 0:
            two_back = words[index - 2 : index] == ["day", "before"]
            day = today + timedelta(DAYS_FROM_NOW[word] - two_back)
            return _days(day, day, now, range(index - 2 * two_back, index + 1), "relative")
        if (word, following) == ("last", "night") or word == "overnight":
            midnight = datetime.combine(today, time(), now.tzinfo)
            night = pair if word == "last" else range(index, index + 1)
            return Period(midnight - timedelta(hours=6), midnight + timedelta(hours=9), night, "relative")
        hours = re.fullmatch(r"(\d{1,4})h", following)
        if word in ("last", "past") and (hours or following in (UNITS if word == "past" else ("hour", "day"))):
            span = timedelta(hours=int(hours[1])) if hours else timedelta(UNITS[following])
            return Period(now - span, now + timedelta(minutes=1), pair, "relative")
        if word in ("last", "past", "previous", "this") and (days := _named_days(following, word != "this", today)):
            return _days(*days, now, pair, "relative")
        if word in ("last", "past") and (length := length_at(words, index + 1)):
            return Period(now - length[0], now + timedelta(minutes=1), range(index, length[1]), "relative")
        if (length := length_at(words, index)) and words[length[1] : length[1] + 1] == ["ago"]:
            then, named = now - length[0], range(index, length[1] + 1)
            unit = timedelta(UNITS[words[length[1] - 1].removesuffix("s")])
            if unit == timedelta(1):
                return _days(then.date(), then.date(), now, named, "relative")
            return Period(then - unit / 2, then + unit / 2, named, "relative")
        if word in WEEKDAYS:
            day = today - timedelta((today.weekday() - WEEKDAYS[word]) % 7)
            return _days(day, day, now, range(index, index + 1), "weekday")
    return None


def _named_days(name: str, previous: bool, today: date) -> tuple[date, date] | None:
    monday = today - timedelta(today.weekday())
    if name in WEEKDAYS and previous:
        day = today - timedelta((today.weekday() - WEEKDAYS[name]) % 7 or 7)
        return day, day
    if name in ("morning", "afternoon", "evening") and not previous:
        return today, today
    if name == "week":
        return monday - timedelta(7 * previous), monday + timedelta(6 - 7 * previous)
    if name == "weekend":
        saturday = monday + timedelta(-2 if previous or today.weekday() < 5 else 5)
        return saturday, saturday + timedelta(1)
    if name == "month":
        first = (today.replace(day=1) - timedelta(previous)).replace(day=1)
        return first, month_end(first.year, first.month)
    if name == "year":
        return date(today.year - previous, 1, 1), date(today.year - previous, 12, 31)
    return None


def _days(first: date, last: date, now: datetime, words: range, form: str) -> Period:
    since, until = (datetime.combine(day, time(), now.tzinfo) for day in (first, last + timedelta(1)))
    return Period(since, until, words, form)
