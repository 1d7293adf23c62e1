"""Cut a Markdown file into passages that can be understood alone. No word of the file is left out."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_LONGEST, _LONGEST_HEADING = 900, 120
_COLUMNS = 7  # the level of a table's head, below every heading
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


class _Title(NamedTuple):
    level: int
    text: str
    line: int


def decoded(data: bytes) -> str:
    """Encoding the result in the same way gives the same bytes, whatever they are."""
    return data.decode(errors="surrogateescape")


def passages_of(text: str) -> Iterator[Passage]:
    titles: list[_Title] = []
    unused: dict[_Title, Passage] = {}  # headings that no passage has carried yet
    for block, title in _blocks(text):
        if title or not text.startswith("|", block[0].start):
            titles = [above for above in titles if above.level < (title.level if title else _COLUMNS)]
        if title and len(title.text) <= _LONGEST_HEADING:
            for above in titles:
                unused.pop(above, None)
            unused[title] = _passage(text, block, titles, title.text)
            titles.append(title)
            continue
        for above in titles:
            unused.pop(above, None)
        yield from (_passage(text, piece, titles) for piece in _pieces(text, block))
    yield from unused.values()


def without(text: str, passages: list[Passage]) -> str:
    """Cut passages out, and keep their line breaks so that every other line keeps its number."""
    kept, position = [], 0
    for passage in sorted(passages, key=lambda passage: passage.start):
        kept += [text[position : passage.start], re.sub(r"[^\r\n]+", "", text[passage.start : passage.end])]
        position = passage.end
    return "".join(kept) + text[position:]


def headings_of(text: str) -> Iterator[Passage]:
    return (_passage(text, block, [], title.text) for block, title in _blocks(text) if title)


def _blocks(text: str) -> Iterator[tuple[list[_Line], _Title | None]]:
    """A block is a heading, a paragraph, a table row, a code block, or a list item with all that is under it."""
    block: list[_Line] = []
    fence, front_matter = "", text.startswith(("---", "\ufeff---"))
    for number, found in enumerate(_LINE.finditer(text, text.startswith("\ufeff")), 1):
        content, line = found[1], _Line(number, *found.span(1))
        if fence:
            fence = "" if content.strip().startswith(fence) else fence
            block.append(line)
            continue
        heading, blank = _HEADING.match(content), _NO_CONTENT.fullmatch(content)
        if block and (heading or blank or _ITEM.match(content)):
            underlined = blank and len(block) == 1 and not front_matter
            yield block, _underlined(text[block[0].start : block[0].end], content, number) if underlined else None
            block, front_matter = [], False
        if heading:
            yield [line], _Title(len(heading[1]), heading[2], number)
        elif not blank:
            fence = opening[1] if (opening := _FENCE.match(content)) else ""
            block.append(line)
    if block:
        yield block, None


def _underlined(above: str, rule: str, number: int) -> _Title | None:
    """A rule makes the line above it a heading, or the head of a table."""
    if above.startswith("|"):
        return _Title(_COLUMNS, above.strip(), number) if "-" in rule and "|" in rule else None
    if _ITEM.match(above) or not re.fullmatch(r"(={2,}|-{2,})\s*", rule):
        return None
    return _Title(1 if rule[0] == "=" else 2, above.strip(), number)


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


def _passage(text: str, lines: list[_Line], titles: list[_Title], body: str = "") -> Passage:
    start, end = lines[0].start, lines[-1].end
    body = body or re.sub(r"\r\n?", "\n", re.sub(r"\A[-*+•][ \t]", "", text[start:end])).strip()
    whole = ": ".join([*(title.text for title in titles), body]).replace("\0", "")
    readable = whole.encode(errors="surrogateescape").decode(errors="replace")
    return Passage(readable, lines[0].number, lines[-1].number, start, end)
