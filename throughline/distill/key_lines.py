"""Choose what to keep of a reply. In doubt it is kept: a lost fact is worse than a spare line."""

import re
from collections.abc import Iterator
from itertools import pairwise

from throughline.distill import markup
from throughline.distill.noise import Noise
from throughline.model import Json
from throughline.words import is_unspaced, words_of

_LINE_LENGTH = 600  # a longer paragraph is kept in several lines
_LABEL_REACH = 40  # characters; copying all that comes before each line of a huge paragraph would be quadratic
_SENTENCE_END = re.compile(r"[.!?…。！？](?:(?<=[。！？])(?![」』）。！？])|(?<!\bNo\.)(?= +[^a-z ]))")

KeyLine = tuple[str, str, str]  # place in the message, headings, text
Dropped = tuple[str, str]  # reason, text


class KeyLines:
    def __init__(self, rules: Json) -> None:
        self._tokens: list[str] = rules["tokens"]
        self._noise = Noise(rules)

    def is_silent(self, text: str) -> bool:
        """OpenClaw delivers nothing of a reply that begins or ends with one of its tokens."""
        text = text.strip(" \n*`.")
        return any(text.startswith(token) or text.endswith(token) for token in self._tokens)

    def split(self, reply: str, narration: bool) -> tuple[list[KeyLine], list[Dropped]]:
        kept: list[KeyLine] = []
        dropped: list[Dropped] = []
        text = markup.visible(reply)
        for token in self._tokens:
            if token in text:
                text = re.sub(
                    rf"(?m)^\W{{0,4}}{re.escape(token)}\W*|[*`]{{0,3}}{re.escape(token)}[*`.]{{0,4}} *$", "", text
                )
        parts = list(markup.passages(text))
        covered: set[str] = set()
        # From the end, so that a heading is reached once it is known whether a line under it has kept it.
        for line, passage, headings, form in reversed(parts):
            if form == "code":
                dropped.append(("code block", ""))
            elif form != "heading" or markup.shortened(passage) not in covered:
                context = ": ".join(filter(None, map(self._heading, headings))) if headings else ""
                last = narration and line == parts[-1].line and form == "prose"
                runs = self._runs(passage, dropped, listed=form == "item", under=bool(context), last=last)
                for place, run in reversed(runs):
                    label = _with_label(context, passage[: min(place, _LABEL_REACH)])
                    kept.append((f"{line}.{place}", label, run))
                    covered.update(headings)
        return kept[::-1], dropped

    def _runs(
        self, passage: str, dropped: list[Dropped], *, listed: bool, under: bool, last: bool
    ) -> list[tuple[int, str]]:
        """Return each stretch of sentences that are not noise. Neighbours stay together, as they explain each other."""
        ends = list(map(re.Match.end, _SENTENCE_END.finditer(passage, 0, len(passage.rstrip("。！？")))))
        runs: list[tuple[int, str]] = []
        start = end = cursor = 0
        for stop in (*ends, len(passage)):
            sentence = passage[cursor:stop].lstrip()
            begins, cursor = stop - len(sentence), stop
            words = words_of(sentence)
            answers = (
                end > start
                and passage[end - 1] in "?？"
                and len(words) < 3
                and sentence[-1] not in "!！"
                and len(sentence) < 8
            )
            reason = ""
            if not words or (not answers and not (listed and under) and self._noise.matches(sentence, words)):
                reason = "states nothing"
            elif (
                len(words) == 1
                and not (listed or under or answers)
                and not begins
                and _stands_alone(sentence, words, ends)
            ):
                reason = "a single word"
            elif last and stop == len(passage) and self._is_narration(sentence):
                reason = "narration"
            if end > start and (reason or cursor - start > _LINE_LENGTH):
                runs += _pieces(passage, start, end)
                start = end
            if reason:
                dropped.append((reason, sentence))
            else:
                start, end = start if end > start else begins, cursor
        if end > start:
            runs += _pieces(passage, start, end)
        return runs

    def _heading(self, heading: str) -> str:
        """Keep what names the lines under it. "Here are the open invoices" does, though alone it states nothing."""
        return " ".join(
            sentence
            for sentence in sentences_of(heading)
            if not self._noise.is_filler(words := words_of(sentence))
            and not (sentence[-1] in ".!?。！？" and self._noise.matches(sentence, words))
        )

    def _is_narration(self, sentence: str) -> bool:
        """A number, a name or a second clause tells a finding from "I'll look it up" in any language."""
        detail = len(sentence) > 100 or re.search(r"\d|[;,，、].{20}|\s[A-ZÀ-ÞА-Я]\w", sentence)
        return not detail and not self._noise.is_statement(sentence)


def sentences_of(text: str) -> list[str]:
    ends = [0, *map(re.Match.end, _SENTENCE_END.finditer(text)), len(text)]
    return [text[start:end].strip() for start, end in pairwise(ends) if start < end]


def _with_label(context: str, before: str) -> str:
    """In "Acme: paid. Thanks! The rest is due." the later part is about Acme too."""
    label = re.match(r"\W{0,2}(\w[\w ]{0,30})\W{0,2}: ", before) if ": " in before else None
    return ": ".join(filter(None, (context, label[1]))) if label else context


def _stands_alone(sentence: str, words: list[str], ends: list[int]) -> bool:
    """A greeting or an acknowledgement in any language. After a full stop it may be the name in "Dr. Okafor"."""
    alone = not ends or sentence.endswith(("!", "！"))
    marked = sentence.rstrip(":").count(":")  # "Backup: ❌"
    return alone and not marked and words[0].isalpha() and not (is_unspaced(sentence) and len(words[0]) > 3)


def _pieces(passage: str, start: int, end: int) -> Iterator[tuple[int, str]]:
    """Cut a sentence without end at spaces, so that no memory is too long to show."""
    while end - start > 2 * _LINE_LENGTH:
        cut = passage.find(" ", start + _LINE_LENGTH, start + 2 * _LINE_LENGTH)
        cut = start + _LINE_LENGTH if cut < 0 else cut
        yield start, passage[start:cut].strip()
        start = cut
    yield start, passage[start:end].strip()
