"""A recorded message: its role and text, and what it has of `thinking`, `calls`, `call`, `tool` and `error`."""

from typing import Any

import orjson
from xxhash import xxh3_64_hexdigest

from throughline.model import Json
from throughline.sources.entries import blocks_of
from throughline.sources.loose import items, section

WRAPPER = "tool_call"  # Tool Search


def history_of(messages: Any) -> list[Json]:
    return [from_openclaw(message) for message in in_context(messages)]


def in_context(messages: Any) -> list[Json]:
    return [message for message in items(messages) if section(message) and not message.get("excludeFromContext")]


def is_output(written: Json) -> bool:
    """Whether a model wrote the event's message. The mirror of a delivery has OpenClaw itself as its provider."""
    message = section(written, "message")
    return message.get("role") == "assistant" and message.get("provider") != "openclaw"


def from_openclaw(message: Json) -> Json:
    blocks = [block for block in blocks_of(message.get("content") or message.get("summary")) if section(block)]
    optional = {
        "thinking": "\n".join(str(block.get("thinking") or "") for block in blocks if block.get("type") == "thinking"),
        "calls": [
            {"id": str(block.get("id")), "name": str(block.get("name")), "arguments": section(block, "arguments")}
            for block in blocks
            if block.get("type") == "toolCall"
        ],
        "call": message.get("toolCallId"),
        "tool": message.get("toolName"),
        "error": bool(message.get("isError")),
    }
    texts = [_text(block) for block in blocks if block.get("type") not in ("thinking", "toolCall")]
    return {"role": str(message.get("role")), "text": "\n".join(texts)} | {k: v for k, v in optional.items() if v}


def to_openclaw(message: Json) -> Json:
    """Reasoning is left out, as a provider takes it back only under its signature."""
    content = [{"type": "text", "text": message["text"]}] * bool(message["text"])
    common = {"role": message["role"], "content": content, "timestamp": 0}
    if message["role"] == "assistant":
        content += [{"type": "toolCall", **call} for call in message.get("calls", ())]
        usage = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite", "totalTokens"), 0)
        stop = "toolUse" if "calls" in message else "stop"
        return common | {"api": "recorded", "provider": "recorded", "model": "", "usage": usage, "stopReason": stop}
    if message["role"] == "toolResult":
        return common | {
            "toolCallId": message.get("call"),
            "toolName": message.get("tool"),
            "isError": "error" in message,
        }
    return common | {"role": "user"}


def unwrapped(name: str, arguments: Json) -> tuple[str, Json]:
    """Return the tool and the arguments that a call means."""
    if name == WRAPPER and "id" in arguments:
        return str(arguments["id"]).rpartition(":")[2], section(arguments, "args") or section(arguments, "input")
    return name, arguments


def spell_call(tool: str, arguments: Json) -> str:
    return f"{tool} {orjson.dumps(arguments, option=orjson.OPT_SORT_KEYS).decode()}"


def spell(message: Json, *, thinking: bool = True) -> str:
    """All that a message says, without the ids that differ from run to run."""
    thought = [f"(thinking) {message['thinking']}"] if thinking and "thinking" in message else []
    calls = [f"(calls) {spell_call(*unwrapped(call['name'], call['arguments']))}" for call in message.get("calls", ())]
    return "\n".join(filter(None, [*thought, message["text"], *calls]))


def _text(block: Json) -> str:
    if isinstance(block.get("text"), str):
        return str(block["text"])
    data = orjson.dumps(block)  # media cannot be masked, so only its fingerprint is kept
    return f"[{block.get('mimeType') or block.get('type')}, {len(data):,} bytes, {xxh3_64_hexdigest(data)}]"
