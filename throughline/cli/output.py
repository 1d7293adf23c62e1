"""Print results to stdout and everything else to stderr. Stored text never reaches a terminal as a command."""

import sys
from collections.abc import Iterable
from datetime import tzinfo

import click
import orjson

from throughline.model import Json
from throughline.recall.showing import describe

_CONTROLS = dict.fromkeys([*range(0x20), *range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A)], " ")


def say(line: str) -> None:
    _write(line.translate(_CONTROLS).encode(errors="replace") + b"\n")


def say_json(value: object, *, flush: bool = True) -> None:
    _write(orjson.dumps(value, tuple, orjson.OPT_APPEND_NEWLINE), flush)


def report(value: object, as_json: bool, lines: Iterable[str]) -> None:
    """Print a result in one of its two forms."""
    if as_json:
        say_json(value)
    else:
        for line in lines:
            say(line)


def warn(line: str) -> None:
    click.echo(line.translate(_CONTROLS), err=True)


def say_memory(memory: Json, zone: tzinfo | None = None, agent: str = "", indent: str = "") -> None:
    say(indent + describe(memory, zone, agent))
    for action in memory.get("actions", ()):
        say(f"{indent}    after: {action['text']}")


def _write(data: bytes, flush: bool = True) -> None:
    """Always UTF-8, as cron's locale is often not."""
    sys.stdout.buffer.write(data)
    if flush:
        sys.stdout.buffer.flush()
