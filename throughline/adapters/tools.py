"""The tools that a model is offered, the same through the plugin and through MCP."""

import os
from typing import Any

import orjson

from throughline.control import provider
from throughline.errors import UsageError
from throughline.files import read_bytes
from throughline.host.plugins import RECALL_SOURCE, SLOT_SOURCE
from throughline.model import Json
from throughline.recall.context import quoted
from throughline.recall.library import Library

TOOLS: list[Json] = orjson.loads(read_bytes(os.path.join(RECALL_SOURCE, "tools.json")))
_OFFERED: list[Json] = TOOLS + orjson.loads(read_bytes(os.path.join(SLOT_SOURCE, "tools.json")))

_USUAL_COUNT, _MOST, _USUAL_LINES = 8, 30, 120
_TYPES = {"string": str, "integer": int, "array": list}


def call(library: Library, tool: str, arguments: Json) -> str:
    """The reader comes with the library: no argument has any bearing on it."""
    given = _checked(tool, arguments)
    since, limit = given.get("since"), min(max(given.get("limit", given.get("maxResults", _USUAL_COUNT)), 1), _MOST)
    if tool == "memory_get":
        lines = given.get("from", 1), given.get("lines", _USUAL_LINES)
        return _listed(library, provider.passages_in(library, given.get("path", ""), *lines), _USUAL_LINES)
    if tool in ("memory_recall", "memory_search"):
        kinds, labels = ([given[name]] if name in given else [] for name in ("kind", "label"))
        found = library.recall(given.get("query", ""), kinds=kinds, labels=labels, since=since, limit=limit)
        return _listed(library, found)
    if tool == "memory_recent":
        return _listed(library, library.recent(since=since or "24h", budget=3000))
    if tool == "memory_actions":
        return _listed(library, library.actions(to=given.get("to"), since=since, limit=limit))
    if tool == "memory_store":
        return quoted(library, {"Stored": [library.remember(given.get("text", ""), given.get("labels", ()))]})
    if given.get("action") == "add":
        return quoted(library, {"Added": [library.add_commitment(given.get("text", ""), given.get("due"))]})
    if given.get("action") == "close":
        return quoted(library, {"Closed": [library.close_commitment(given.get("id", ""))]})
    return _listed(library, library.commitments(), _MOST)


def _listed(library: Library, found: list[Json], most: int | None = None) -> str:
    shown = found[:most]
    heading = "Found" if len(shown) == len(found) else f"The first {len(shown)} of {len(found)}"
    text = quoted(library, {heading: shown}) or "Nothing found."
    return f"{text}\nNote: {library.why}." if library.why else text


def _checked(tool: str, arguments: Json) -> dict[str, Any]:
    """Models fill unused arguments with null or an empty string."""
    schema = next((entry["parameters"]["properties"] for entry in _OFFERED if entry["name"] == tool), None)
    if schema is None:
        raise UsageError(f"there is no tool {tool}: choose from {', '.join(entry['name'] for entry in TOOLS)}")
    given = {name: value for name, value in arguments.items() if name in schema and value not in (None, "")}
    for name, value in given.items():
        wanted = schema[name]
        if type(value) is not _TYPES[wanted["type"]] or (type(value) is list and {*map(type, value)} - {str}):
            raise UsageError(f"{name} must be of type {wanted['type']}{' of strings' * ('items' in wanted)}")
        if value not in wanted.get("enum", [value]):
            raise UsageError(f"{name} must be one of {', '.join(wanted['enum'])}")
    return given
