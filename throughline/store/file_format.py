"""The file store's Markdown. A record is one line: its text, then a comment with everything else about it.

A line stands alone, so moving or merging it cannot change its audience. Neither stored text nor a value in the
comment is written with a `<` or a line break, so neither can start a comment or a line of its own.
"""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import orjson

from throughline import times
from throughline.model import KINDS, MEMORY_TYPES, Json, Memory, Origin

FORMAT = 1
HEADER = f"<!-- throughline format {FORMAT} -->"
MEMORY, REPEAT, FORGOTTEN = "memory", "repeat", "forgotten"

_COMMENT = re.compile(r'<!-- ((?:memory|repeat|forgotten) "[^"\\]*(?:\\.[^"\\]*)*") (\{[^<>]*\}) -->')
_UNSAFE = r"[<\x00-\x1f\x7f-\x9f\u2028\u2029\ufeff]|&(?=#\d|lt;|amp;)|^\s|\s$"
_ENTITIES = {"<": "&lt;", "&": "&amp;"}
_BULLET = r"^\s*(?:[-*+]|\d+[.)])(?:\s+|$)"
_NOT_A_RECORD = r"\s*(?:#{1,6}(?:\s.*)?|[-*+_\s]*|<!--(?!\s*(?:memory|repeat|forgotten)\b)[^<>]*-->\s*)"
_NEEDED: dict[str, dict[str, tuple[type, ...]]] = {
    "action": {"ok": (bool,)},
    "commitment": {"status": (str,), "due_at": (int, type(None))},
}
_OPTIONAL = {"labels": list, "addressed": str, "line": str, "count": int, "first_at": int, "closed_at": int}


class Fault(ValueError):
    """What is wrong with a line, and the remedy."""


class Repeat(NamedTuple):
    of: str
    occurrence: Memory


class Tombstone(NamedTuple):
    name: str
    at: int


def key_for(sort: str, name: str) -> str:
    """A key names a record among all the files, and is spelled as in its line."""
    return f"{sort} {_json(name)}"


def split_key(key: str) -> tuple[str, str]:
    sort, _, name = key.partition(" ")
    return sort, orjson.loads(name)


def key_in(line: str) -> str | None:
    comment = _COMMENT.search(line)
    return comment[1] if comment else None


def memory_line(memory: Memory) -> str:
    return f"- {escape(memory.text)} <!-- {key_for(MEMORY, memory.id)} {_json(_fields(memory))} -->"


def repeat_line(of: str, occurrence: Memory) -> str:
    return f"<!-- {key_for(REPEAT, occurrence.id)} {_json({'of': of} | _fields(occurrence))} -->"


def tombstone_line(name: str, at: int) -> str:
    return f"<!-- {key_for(FORGOTTEN, name)} {_json({'at': at})} -->"


def escape(text: str) -> str:
    if text.isprintable() and "<" not in text and "&" not in text and text == text.strip():
        return text
    return re.sub(_UNSAFE, lambda found: _ENTITIES.get(found[0]) or f"&#{ord(found[0])};", text)


def unescape(text: str) -> str:
    def character(entity: re.Match[str]) -> str:
        if not entity[1]:
            return "<" if entity[0] == "&lt;" else "&"
        return entity[0] if 0xD800 <= int(entity[1]) <= 0xDFFF else chr(int(entity[1]))

    return re.sub(r"&(?:lt|amp|#(\d{1,5}));", character, text) if "&" in text else text


def text_in(line: str) -> str:
    """What a person types after the comment belongs to the text too."""
    parts = (part.strip() for part in _COMMENT.split(line, 1)[::3])
    return unescape(re.sub(_BULLET, "", " ".join(filter(None, parts))))


def ids_in_ledger(lines: list[str]) -> list[str]:
    """Both sides of a merge conflict are right, so its markers are passed over like the header."""
    return [unescape(line) for line in lines if line and line[0] not in "<=>|"]


def handwritten(line: str) -> str | None:
    """Return the text of a line that has no key, or None if it is a heading, a rule, a comment or blank."""
    if re.match(r"(?:<{7}|>{7}|\|{7})(?: |$)|={7}$", line):
        raise Fault("is a merge-conflict marker: keep the lines that you want, and delete the markers")
    if (version := re.match(r"<!-- throughline format (\d{1,9})", line)) and int(version[1]) > FORMAT:
        raise Fault("says that a newer Throughline wrote the file: upgrade to open it")
    if line.startswith(("```", "~~~", "|")):
        raise Fault("is part of a code block or table, which would not survive as notes: move it out of this folder")
    if re.fullmatch(_NOT_A_RECORD, line):
        return None
    if "<!--" in line or line.rstrip().endswith("-->"):
        raise Fault("has a damaged comment: restore it, or delete the comment to make the line a note")
    if line[0].isspace() and not re.match(_BULLET, line):
        raise Fault("continues the line above: join the two, as a memory takes one line")
    return text_in(line)


def record_in(line: str) -> Memory | Repeat | Tombstone:
    """Read a line that has a key."""
    before, key, encoded, after = _COMMENT.split(line, 1)
    if "<!--" in before or "<!--" in after:
        raise Fault("has two comments: give each memory a line of its own")
    text = text_in(line)
    if text and not key.startswith(MEMORY):
        raise Fault("has text beside a comment that takes none: move the text to a line of its own")
    if line[0].isspace() and text and not re.match(_BULLET, line):
        raise Fault("continues the line above: join the two, as a memory takes one line")
    try:
        (sort, name), fields = split_key(key), orjson.loads(encoded)
        if sort == FORGOTTEN:
            return Tombstone(name, _time(fields["at"]))
        if sort == REPEAT:
            return Repeat(_typed(fields.pop("of"), str), _memory(name, "", fields))
        return _checked(_memory(name, text, fields))
    except (ValueError, KeyError, TypeError):
        raise Fault("has a damaged comment: restore it, or delete the comment to make the line a note") from None


def _fields(memory: Memory) -> Json:
    fields = {"type": memory.type, "at": memory.at, "turn": memory.turn, **_origin_fields(memory.origin)}
    for name, value in zip(("delivered_to", "web", "mirror", "detail"), memory[6:], strict=True):
        if value:
            fields[name] = value
    return fields


@lru_cache(1024)
def _origin_fields(origin: Origin) -> Json:
    return {name: value for name, value in origin._asdict().items() if value}


def _memory(memory_id: str, text: str, fields: Json) -> Memory:
    memory_type, at, turn = fields.pop("type"), _time(fields.pop("at")), _time(fields.pop("turn"))
    delivered_to, detail = _typed(fields.pop("delivered_to", ""), str), _typed(fields.pop("detail", {}), dict)
    web, mirror = _typed(fields.pop("web", False), bool), _typed(fields.pop("mirror", False), bool)
    for name, value in fields.items():
        _typed(value, type(Origin._field_defaults.get(name, "")))
    origin = Origin(fields.pop("session", ""), **fields)
    if memory_type not in MEMORY_TYPES or origin.kind not in KINDS:
        raise ValueError(memory_id)
    return Memory(memory_id, memory_type, at, text, origin, turn, delivered_to, web, mirror, detail or None)


def _checked(memory: Memory) -> Memory:
    """Refuse a detail that indexing or recall would fail on."""
    detail = memory.facts
    for name, types in _NEEDED.get(memory.type, {}).items():
        _typed(detail[name], *types)
    for name in detail.keys() & _OPTIONAL:
        _typed(detail[name], _OPTIONAL[name])
    for label in detail.get("labels", ()):
        _typed(label, str)
    return memory


def _typed(value: Any, *types: type) -> Any:
    if type(value) not in types:
        raise TypeError(types)
    return value


def _time(value: Any) -> int:
    if not 0 <= _typed(value, int) <= times.LATEST:
        raise ValueError(value)
    return int(value)


def _json(value: object) -> str:
    return orjson.dumps(value).decode().replace("<", r"\u003c").replace(">", r"\u003e")
