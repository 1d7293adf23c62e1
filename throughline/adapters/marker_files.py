"""Keep a marked block in a project's instruction files, and every byte outside it as it is."""

import os
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Sequence
from typing import NamedTuple

from throughline.errors import ThroughlineError, explained
from throughline.files import read_bytes
from throughline.their_files import write_theirs

BEGIN, END = b"<!-- throughline:begin -->", b"<!-- throughline:end -->"


class Target(NamedTuple):
    path: str
    opening: bytes = b""  # what a new file starts with


TARGETS = {
    "agents": Target("AGENTS.md"),
    "copilot": Target(".github/copilot-instructions.md"),
    # Without this front matter Cursor applies a rule only when it is mentioned.
    "cursor": Target(
        ".cursor/rules/throughline.mdc", b"---\ndescription: Throughline memory\nalwaysApply: true\n---\n"
    ),
}


class Outcome(NamedTuple):
    target: str
    path: str
    result: str  # created, updated, removed, unchanged or failed
    error: str | None = None


def sync(project: str, names: Sequence[str], body: str | None, *, dry_run: bool) -> list[Outcome]:
    """With no body, remove the block. A file that fails does not stop the others."""
    outcomes = []
    for name in dict.fromkeys(names or TARGETS):
        path = os.path.normpath(os.path.join(project, TARGETS[name].path))
        try:
            outcomes.append(Outcome(name, path, _sync_file(path, TARGETS[name].opening, body, dry_run)))
        except (ThroughlineError, OSError) as error:
            failure = explained(error)
            outcomes.append(Outcome(name, path, "failed", str(failure)))
    return outcomes


def _sync_file(path: str, opening: bytes, body: str | None, dry_run: bool) -> str:
    real = os.path.realpath(path)
    if not real.lower().endswith((".md", ".mdc", ".markdown", "rules")):
        raise ThroughlineError(f"{path} is a link to {real}, which is not Markdown: replace the link with a file")
    exists = os.path.lexists(real)
    old = read_bytes(real) if exists else opening
    if old.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) or b"\0" in old:
        raise ThroughlineError(f"{path} is not UTF-8: save it as UTF-8")
    mark = BOM_UTF8 if old.startswith(BOM_UTF8) else b""
    text = old.removeprefix(mark)
    span = _block_in(text, path)
    new = mark + (_without(text, span) if body is None else _with(text, span, body))
    if new == old:
        return "unchanged"
    if not dry_run:
        if body is None and new.replace(b"\r\n", b"\n") == opening and not os.path.islink(path):
            os.remove(real)
        else:
            write_theirs(real, new, new_mode=0o666)
    return "removed" if body is None else "updated" if exists else "created"


def _block_in(text: bytes, path: str) -> tuple[int, int] | None:
    markers = list(re.finditer(rb"(?m)^(%b|%b)(?=[ \t]*\r?$)" % (BEGIN, END), text))
    if not markers:
        return None
    if [marker[0] for marker in markers] != [BEGIN, END]:
        expected = (BEGIN, END, None)
        stray = next(
            (found for found, wanted in zip(markers, expected, strict=False) if found[0] != wanted), markers[0]
        )
        line = text.count(b"\n", 0, stray.start()) + 1
        raise ThroughlineError(f"{path} line {line} has a stray marker: leave one begin marker, then one end marker")
    if len(re.findall(rb"(?m)^ {0,3}(?:```|~~~)", text[: markers[0].start()])) % 2:
        raise ThroughlineError(f"{path} has the markers inside a code fence: indent them there, or close the fence")
    return markers[0].start(), markers[1].end()


def _ending(text: bytes) -> bytes:
    return b"\r\n" if text[: text.find(b"\n") + 1].endswith(b"\r\n") else b"\n"


def _with(text: bytes, span: tuple[int, int] | None, body: str) -> bytes:
    """A new block ends as the file did, with a line break or without, so that removing it restores the file."""
    ending = _ending(text)
    block = ending.join([BEGIN, *body.encode().split(b"\n"), END])
    if span:
        return text[: span[0]] + block + text[span[1] :]
    if not text:
        return block + ending
    return text + ending + block + ending if text.endswith(b"\n") else text + 2 * ending + block


def _without(text: bytes, span: tuple[int, int] | None) -> bytes:
    if not span:
        return text
    ending, before, after = _ending(text), text[: span[0]], text[span[1] :]
    if not after:
        return before.removesuffix(2 * ending)
    if before.endswith(b"\n" + ending):
        before = before.removesuffix(ending)
    return before + after.removeprefix(ending)
