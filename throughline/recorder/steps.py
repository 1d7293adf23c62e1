"""A run's steps, and the context that each model call had.

A run is a header and its `steps`. Model calls and tool calls are numbered. Between them stand checkpoints, which hold
a whole context, and events. A context maps an item's name to its value, in the order in which the model reads them.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from hashlib import sha256
from itertools import groupby
from typing import Any

import orjson

from throughline.model import Json
from throughline.recorder import messages

INJECTED = ("slot", "guidance", "memory")  # what Throughline added; each is also part of one of the HOSTS
HOSTS = ("prompt", "system")
BEFORE_COMPACTION, AFTER_COMPACTION = "before-compaction", "after-compaction"


def walk(steps: list[Json]) -> Iterator[tuple[int, Json, Json]]:
    """Yield each step with its number, or 0, and the context before it. The context is changed in place afterwards."""
    context: Json = {}
    number = 0
    for step in steps:
        numbered = step["type"] in ("model", "tool")
        number += numbered
        if step["type"] == "checkpoint":
            context = dict(step["context"])
        yield number * numbered, step, context
        if step["type"] == "message":
            context[f"interjection:{len(context)}"] = step["message"]
        elif numbered and (said := step.get("output") or step.get("result")) and not has_failed(step):
            context[f"step:{number}"] = said


def has_failed(step: Json) -> bool:
    """Whether it is a model call whose output OpenClaw discards."""
    return step["type"] == "model" and "error" in step


def context_after(steps: list[Json]) -> Json:
    return next((context for _, step, context in walk([*steps, {"type": "end"}]) if step["type"] == "end"), {})


def conversation(context: Json) -> list[Json]:
    """The messages of a context, the prompt among them."""
    return [
        {"role": "user", "text": value} if name == "prompt" else value
        for name, value in context.items()
        if name == "prompt" or ":" in name
    ]


def numbered_history(history: list[Json]) -> Json:
    return {f"message:{number}": message for number, message in enumerate(history, 1)}


def own_text(context: Json, name: str) -> str:
    """An item's text without what Throughline injected into it."""
    text = text_of(context[name])
    for part in INJECTED if name in HOSTS else ():
        text = without(text, context[part]) if part in context else text
    return text


def without(text: str, part: str) -> str:
    before, found, after = text.partition(part)
    return (before + after.lstrip("\n") if after else before.rstrip("\n")) if found else text


def text_of(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, dict) and "role" in value:
        return messages.spell(value)
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS | orjson.OPT_INDENT_2).decode()


def inventory(context: Json) -> list[Json]:
    """The size and the digest are those of an item's text as it is kept, with secrets masked."""
    listed = []
    for name, value in context.items():
        size, digest = _measure(text_of(value))
        source = value["role"] if ":" in name else "throughline" if name in INJECTED else None
        listed.append({"name": name, "from": source, "bytes": size, "digest": digest})
    return listed


@lru_cache(maxsize=4096)
def _measure(text: str) -> tuple[int, str]:
    return len(data := text.encode()), sha256(data).hexdigest()[:12]


def spell_names(names: Iterable[str]) -> str:
    """List items, with a long row of one kind as its first and last."""
    rows = (list(row) for _, row in groupby(names, lambda name: name.partition(":")[0]))
    return ", ".join(f"{row[0]} to {row[-1]}" if len(row) > 3 else ", ".join(row) for row in rows)


def checkpoint_names(steps: list[Json]) -> list[str]:
    return [name for step in steps if step["type"] == "checkpoint" for name in step["names"]]


def model_step(at: int, settings: Json) -> Json:
    return {"type": "model", "at": at, "provider": settings.get("provider"), "model": settings.get("model")}


def take_output(step: Json, message: Json) -> None:
    """Complete a model step from OpenClaw's assistant message."""
    usage = message.get("usage") or {}
    step["output"] = messages.from_openclaw(message)
    step["usage"] = {name: usage[name] for name in ("input", "output", "cacheRead", "cacheWrite") if name in usage}
    step["stop"] = message.get("stopReason")
    if step["stop"] in ("error", "aborted"):
        step["error"] = str(message.get("errorMessage") or step["stop"])


def tool_step(at: int, call: Json) -> Json:
    tool, arguments = messages.unwrapped(call["name"], call["arguments"])
    return {"type": "tool", "at": at, "call": call["id"], "tool": tool, "arguments": arguments}


def last_reply(steps: list[Json]) -> str:
    outputs = [step["output"] for step in steps if "output" in step and not has_failed(step)]
    return str(outputs[-1]["text"]) if outputs and "calls" not in outputs[-1] else ""


def tool_outcome(step: Json) -> str:
    if "result" not in step:
        return "no result" if "started_at" in step else "never started"
    return "blocked" if step.get("source") in ("block", "unanswered") else "ok" if step["ok"] else "failed"
