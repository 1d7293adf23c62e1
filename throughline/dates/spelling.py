"""The words for days and months, and the ways to write a date or a length of time."""

import re
from datetime import date, timedelta
from typing import NamedTuple


def _numbered(lines: str) -> dict[str, int]:
    return {name: number for number, line in enumerate(lines.split(",")) for name in line.split()}


MONTHS = _numbered(""",
    january januar enero janvier janeiro gennaio januari, february februar febrero fevrier fevereiro febbraio februari,
    march marz marzo mars marco maart, april abril avril aprile, may mai mayo maio maggio mei,
    june juni junio juin junho giugno, july juli julio juillet julho luglio, august agosto aout augustus,
    september septiembre septembre setembro settembre, october oktober octubre octobre outubro ottobre,
    november noviembre novembre novembro, december dezember diciembre decembre dezembro dicembre""")
WEEKDAYS = _numbered("""monday montag lunes lundi lunedi maandag, tuesday dienstag martes mardi martedi dinsdag,
    wednesday mittwoch miercoles mercredi mercoledi woensdag, thursday donnerstag jueves jeudi giovedi donderdag,
    friday freitag viernes vendredi venerdi vrijdag, saturday samstag sabado samedi sabato zaterdag,
    sunday sonntag domingo dimanche domenica zondag""")
_SHORT_MONTHS = _numbered(", jan, feb, mar, apr, may, jun, jul, aug, sep sept, oct, nov, dec")
_ANY_MONTH = frozenset({*MONTHS, *_SHORT_MONTHS})
DAYS_FROM_NOW = {
    name: number - 2
    for name, number in _numbered("""vorgestern anteayer позавчера, yesterday gestern ayer ontem ieri gisteren вчера,
        today tonight heute hoy aujourd hoje oggi vandaag сегодня, tomorrow morgen manana demain amanha domani завтра,
        ubermorgen послезавтра""").items()
}
_COUNTS = _numbered(", a an one, two couple, three few, four, five, six, seven, eight, nine, ten")
UNITS = {"minute": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7, "month": 30, "year": 365}
_BEFORE_MONTH = frozenset("in during of since last this early late mid by before until im en em".split())
_UNSPACED_TIMES = {
    "yesterday": "昨天|昨日|어제",
    "today": "今天|今日|本日|오늘",
    "tomorrow": "明天|明日|내일",
    "last 周": "上周(?=[一二三四五六日])",
    "next 周": "下周(?=[一二三四五六日])",
    "last week": "上周|上星期|先週|지난주",
    "next week": "下周|来週|다음 ?주",
    "last month": "上个月|先月|지난달",
    "monday": "(?:周|星期)一|月曜日?|월요일",
    "tuesday": "(?:周|星期)二|火曜日?|화요일",
    "wednesday": "(?:周|星期)三|水曜日?|수요일",
    "thursday": "(?:周|星期)四|木曜日?|목요일",
    "friday": "(?:周|星期)五|金曜日?|금요일",
    "saturday": "(?:周|星期)六|土曜日?|토요일",
    "sunday": "(?:周|星期)日|日曜日?|일요일",
}
TIME_WORDS = frozenset({*MONTHS, *WEEKDAYS, *DAYS_FROM_NOW, *"ago last next week weekend month year recently".split()})


class Date(NamedTuple):
    words: range
    year: int | None
    month: int
    day: int | None


def spelled_out(text: str) -> str:
    """Put English words in place of Chinese, Japanese and Korean times, which have no spaces to be found by."""
    if text.isascii() or max(text) < "\u4e00":
        return text
    months = list(_SHORT_MONTHS)
    months.remove("sept")
    text = re.sub(r"(1[0-2]|[1-9])[月월] ?(\d\d?)[日号일]", lambda day: f" {day[2]} {months[int(day[1]) - 1]} ", text)
    for english, pattern in _UNSPACED_TIMES.items():
        text = re.sub(pattern, f" {english}" + " " * english.isascii(), text)
    return text


def date_in(words: list[str]) -> Date | None:
    """Find 2026-05-03, "3 May", "May 3rd, 2026", "the 3rd of May" or "in May". 03/05 is ambiguous, and is not read."""
    if _ANY_MONTH.isdisjoint(words) and not any(map(str.isdecimal, words)):
        return None
    padded = ["", "", *words, "", ""]
    for index, word in enumerate(words):
        if word not in _ANY_MONTH and not word.isdecimal():
            continue
        two_back, before, _, after, two_on = padded[index : index + 5]
        if year_of(word) and len(after) == len(two_on) == 2 and _day(after) and _day(two_on) and int(after) <= 12:
            return Date(range(index, index + 3), int(word), int(after), int(two_on))
        if not (month := MONTHS.get(word) or _SHORT_MONTHS.get(word)):
            continue
        start, end, day = index, index + 1, None
        if before in ("of", "de") and _day(two_back):
            start, day = index - 2, _day(two_back)
        elif _day(before):
            start, day = index - 1, _day(before)
        elif _day(after):
            end, day = index + 2, _day(after)
        end += padded[end + 2] in ("of", "de") and bool(year_of(padded[end + 3]))
        year = year_of(padded[end + 2])
        if day or year or (before in _BEFORE_MONTH and word in MONTHS):
            return Date(range(start, end + bool(year)), year, month, day)
    return None


def length_at(words: list[str], index: int) -> tuple[timedelta, int] | None:
    """Read "3 days" or "a couple of weeks", and return it with the index of the next word."""
    count = None
    end = min(len(words), index + 8)  # a long run of numbers is no count
    while index < end and ((word := words[index]) in _COUNTS or word == "of" or (word.isdecimal() and len(word) < 5)):
        count = count if word == "of" else _COUNTS.get(word) or int(word)
        index += 1
    unit = UNITS.get(words[index].removesuffix("s")) if index < len(words) else None
    return (timedelta(count * unit), index + 1) if count and unit else None


def month_end(year: int, month: int) -> date:
    return date(year + month // 12, month % 12 + 1, 1) - timedelta(1)


def _day(word: str) -> int | None:
    digits = word[:-2] if word.endswith(("st", "nd", "rd", "th", "er")) else word
    return int(digits) if len(digits) <= 2 and digits.isdecimal() and 1 <= int(digits) <= 31 else None


def year_of(word: str) -> int | None:
    return int(word) if len(word) == 4 and word.isdecimal() and "1990" <= word <= "2089" else None
