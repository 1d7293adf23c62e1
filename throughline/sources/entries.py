"""Decode a transcript entry, and read the parts that every shape of message has."""

import json
import re
from datetime import UTC, datetime
from typing import Any

import orjson

from throughline import times
from throughline.model import Json

_TEXT_BLOCKS = ("text", "output_text", "input_text", "toolResult")
_FIRST_MILLISECOND = 100_000_000_000  # smaller times are in seconds
# An escaped backslash or a whole surrogate pair, else the lone surrogate that JavaScript writes for a cut emoji.
_ESCAPES = r"(\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w)|\\u[dD][89a-fA-F]\w\w"
# orjson reserves twelve times a line's length, and ends the process if memory then runs out.
_LONG_LINE = 4 << 20


def decode(line: bytes) -> Any:
    """Decode strict JSON, or raise ValueError."""
    if len(line) <= _LONG_LINE:
        return orjson.loads(line)
    text = line.decode()
    if not all(escape[1] for escape in re.finditer(_ESCAPES, text)):
        raise ValueError("a lone surrogate")
    return json.loads(text, parse_int=lambda digits: int(digits) if len(digits) < 19 else float(digits))


def salvage(line: bytes) -> tuple[Any, bool]:
    """Decode a line that strict JSON refuses. Return the entry and whether characters had to be replaced.

    Raises ValueError if it is still not JSON.
    """
    text = re.sub(_ESCAPES, lambda escape: escape[1] or "\ufffd", line.decode("utf-8-sig", "replace"))
    mended, mark = text.encode(), "\ufffd".encode()
    del text  # it can take four times the line's length
    return decode(mended), mended.count(mark) > line.count(mark)


def decode_leniently(line: bytes) -> Any:
    try:
        return decode(line)
    except ValueError:
        return salvage(line)[0]


def message_of(entry: Json) -> Json | None:
    message = entry.get("message")
    if type(message) is dict and "role" in message:
        return message
    if "role" in entry:
        return entry
    if entry.get("type") == "message":
        raise ValueError("a message without a role")
    return None


def blocks_of(content: Any) -> list[Json]:
    if type(content) is list:
        return content
    return [{"type": "text", "text": content} if type(content) is str else content] if content else []


def text_of(content: Any) -> str:
    if type(content) is str:
        return content
    texts = []
    for block in content if type(content) is list else blocks_of(content):
        if block.get("type") in _TEXT_BLOCKS:
            texts.append(block.get("text") or "")
    return "\n".join(texts)


def time_of(value: Any) -> int:
    """Return 0 for anything that is no time."""
    if type(value) is int and _FIRST_MILLISECOND <= value < times.LATEST:
        return value
    if type(value) is str:
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            return time_of(int(value)) if value.isdecimal() and len(value) < 20 else 0
        return max(0, times.from_datetime(moment if moment.tzinfo else moment.replace(tzinfo=UTC)))
    if type(value) in (int, float) and 0 < value < times.LATEST:
        return int(value if value >= _FIRST_MILLISECOND else value * 1000)
    return 0
