"""Cut a Markdown file into passages that can be understood alone. No word of the file is left out."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_LONGEST, _LONGEST_HEADING = 900, 120
_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")
_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(.*\S)")
_ITEM = re.compile(r"(?:[-*+•]|\d{1,9}[.)])[ \t]|[|・]")
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")
_NO_CONTENT = re.compile(r"[-=*_|:+\s]*|<!-- /?throughline [^<>]*-->\s*")


class Passage(NamedTuple):
    text: str  # with the headings above it
    first_line: int
    last_line: int
    start: int  # offsets in the file's text
    end: int


class _Line(NamedTuple):
    number: int
    start: int
    end: int


def decoded(data: bytes) -> str:
    """Encoding the result in the same way gives the same bytes, whatever they are."""
    return data.decode(errors="surrogateescape")


def passages_of(text: str) -> Iterator[Passage]:
    titles: list[tuple[int, str]] = []
    unused: dict[tuple[int, str], Passage] = {}  # headings that no passage has carried yet
    for block, heading in _blocks(text):
        if heading:
            title = (len(heading[1]), heading[2])
            titles = [above for above in titles if above[0] < title[0]]
            if len(title[1]) <= _LONGEST_HEADING:
                unused.setdefault(title, _passage(text, block, titles[-1:], title[1]))
                titles.append(title)
                continue
        for title in titles[-2:]:
            unused.pop(title, None)
        yield from (_passage(text, piece, titles[-2:]) for piece in _pieces(text, block))
    yield from unused.values()


def without(text: str, passages: list[Passage]) -> str:
    """Cut passages out, and keep their line breaks so that every other line keeps its number."""
    kept, position = [], 0
    for passage in sorted(passages, key=lambda passage: passage.start):
        kept += [text[position : passage.start], re.sub(r"[^\r\n]+", "", text[passage.start : passage.end])]
        position = passage.end
    return "".join(kept) + text[position:]


def headings_of(text: str) -> Iterator[Passage]:
    return (_passage(text, block, [], heading[2]) for block, heading in _blocks(text) if heading)


def _blocks(text: str) -> Iterator[tuple[list[_Line], re.Match[str] | None]]:
    """A block is a heading, a paragraph, a table row, a code block, or a list item with all that is under it."""
    block: list[_Line] = []
    fence = ""
    for number, found in enumerate(_LINE.finditer(text, text.startswith("\ufeff")), 1):
        content, line = found[1], _Line(number, *found.span(1))
        if fence:
            fence = "" if content.strip().startswith(fence) else fence
            block.append(line)
            continue
        heading, blank = _HEADING.match(content), _NO_CONTENT.fullmatch(content)
        if block and (heading or blank or _ITEM.match(content)):
            yield block, None
            block = []
        if heading:
            yield [line], heading
        elif not blank:
            fence = opening[1] if (opening := _FENCE.match(content)) else ""
            block.append(line)
    if block:
        yield block, None


def _pieces(text: str, block: list[_Line]) -> Iterator[list[_Line]]:
    piece: list[_Line] = []
    for line in (part for whole in block for part in _parts(text, whole)):
        if piece and line.end - piece[0].start - text.count("\r\n", piece[0].start, line.end) > _LONGEST:
            yield piece
            piece = []
        piece.append(line)
    if piece:
        yield piece


def _parts(text: str, line: _Line) -> Iterator[_Line]:
    """Break a long line after a sentence, or else between words."""
    number, start, end = line
    while end - start > _LONGEST:
        places = (text.rfind(mark, start + _LONGEST // 2, start + _LONGEST) + 1 for mark in (". ", "。", " ", "，"))
        cut = next(filter(None, places), start + _LONGEST)
        yield _Line(number, start, cut)
        start = cut
    if text[start:end].strip():
        yield _Line(number, start, end)


def _passage(text: str, lines: list[_Line], titles: list[tuple[int, str]], body: str = "") -> Passage:
    start, end = lines[0].start, lines[-1].end
    body = body or re.sub(r"\r\n?", "\n", re.sub(r"\A[-*+•][ \t]", "", text[start:end])).strip()
    whole = ": ".join([*(title for _, title in titles), body]).replace("\0", "")
    readable = whole.encode(errors="surrogateescape").decode(errors="replace")
    return Passage(readable, lines[0].number, lines[-1].number, start, end)
