"""A Claude Code transcript, read as entries of the shape that the rest of capture knows."""

import os
from collections.abc import Iterator
from typing import Any

import orjson
from xxhash import xxh3_64_hexdigest

from throughline.model import Json
from throughline.sources.entries import blocks_of, decode_leniently, text_of
from throughline.sources.jsonl import SessionFolder, TranscriptFile
from throughline.sources.loose import section
from throughline.sources.messages import WRONG_SHAPE
from throughline.sources.transcript import Line, Listing

_PARTS = 1024  # a position is a line's offset times this, plus the place of an entry among those made of the line
_TAIL = 1 << 18
_NOT_PROMPTS = ("isMeta", "isCompactSummary", "isSidechain")
_NOT_SPEECH = ("isApiErrorMessage", "isAbortedMidStream")
# Claude Code's own boilerplate, which is long. Any other attachment may be a file or a prompt with a secret in it.
_BOILERPLATE = ("prompt_snapshot", "skill_listing", "agent_listing", "deferred_tools", "hook_")
_OWN_TOOLS = "mcp__throughline__"


def session_key(session: str) -> str:
    """It names no person and no group, so what is said there is the owner's alone."""
    return f"claude-code:session-{session}"


class ClaudeCodeTranscript(TranscriptFile):
    __slots__ = ("_session",)

    def __init__(self, path: str, session: str) -> None:
        status = os.stat(path)
        super().__init__(SessionFolder(path), os.path.basename(path), status.st_ino, status.st_size, status.st_mtime_ns)
        self._session = session

    @property
    def session(self) -> str:
        return self._session

    def listing(self) -> Listing:
        return Listing(session_key(self._session), self._session)

    def lines(self, start: int) -> Iterator[Line]:
        for offset, raw in super().lines(start // _PARTS):
            for position, entry in enumerate(_translated(raw)[:_PARTS], offset * _PARTS):
                if position >= start:
                    yield position, entry

    def locate(self, position: int | None = None) -> str:
        if position is None:
            return self.path
        return f"{self.path} line {sum(offset <= position // _PARTS for offset, _ in super().lines(0))}"

    def ends_with(self, reply: str) -> bool:
        """Whether that reply has been written yet. Claude Code may call a hook before it has."""
        start = max(0, os.path.getsize(self.path) - _TAIL - 6 * len(reply))
        for _, raw in reversed([*super().lines(start)]):
            try:
                entry = decode_leniently(raw)
                if entry["type"] == "assistant" and (text := text_of(entry["message"]["content"])):
                    return "".join(text.split()) in "".join(reply.split())
            except WRONG_SHAPE:
                continue  # cut by the start of the tail, or half written
        return False


def _translated(raw: bytes) -> list[bytes]:
    try:
        entry = decode_leniently(raw)
    except WRONG_SHAPE:
        return [raw]  # its reader knows a half-written line from a damaged one
    try:
        at = entry.get("timestamp")
        made = [{"type": "message", "timestamp": at, "message": message} for message in _messages(entry)]
        # The fingerprint lets a cursor notice that the line has changed.
        return [orjson.dumps(one) for one in made or [{"type": "custom", "of": xxh3_64_hexdigest(raw.rstrip())}]]
    except WRONG_SHAPE:
        return [b'{"type":"message"}']  # reported as an entry of the wrong shape


def _messages(entry: Json) -> list[Json]:
    """A system message is searched for secrets that a reply may repeat, and nothing of it is kept."""
    kind = entry.get("type")
    if kind == "attachment" and not str(section(entry, kind).get("type")).startswith(_BOILERPLATE):
        return [{"role": "system", "content": "\n".join(_strings(entry[kind]))}]
    if kind not in ("user", "assistant"):
        return []
    blocks = blocks_of(entry["message"]["content"])
    if any(map(entry.get, _NOT_PROMPTS)):
        return [{"role": "system", "content": "\n".join(_strings(blocks))}]
    return _of_assistant(entry, blocks) if kind == "assistant" else _of_user(entry, blocks)


def _of_user(entry: Json, blocks: list[Json]) -> list[Json]:
    results = [
        {
            "role": "toolResult",
            "toolCallId": block["tool_use_id"],
            "content": text_of(block.get("content")),
            "isError": bool(block.get("is_error")),
            # So that what a command printed is not taken for its outcome.
            "details": {"exitCode": 0} if "stdout" in section(entry, "toolUseResult") else None,
        }
        for block in blocks
        if block["type"] == "tool_result"
    ]
    # The first line keeps a prompt that opens with one of OpenClaw's markers from passing for a job.
    return [*results, {"role": "system" if results else "user", "content": f"Prompt\n{text_of(blocks)}"}]


def _of_assistant(entry: Json, blocks: list[Json]) -> list[Json]:
    message, reply = entry["message"], {"role": "assistant", "content": blocks}
    if any(map(entry.get, _NOT_SPEECH)) or message.get("model") == "<synthetic>":
        return [reply | {"stopReason": "error"}]
    # Each block has a line of its own, so only the stop reason tells narration from an answer.
    messages: list[Json] = [reply | {"phase": "commentary" if message.get("stop_reason") == "tool_use" else "final"}]
    tools = [block["name"] for block in blocks if block["type"] == "tool_use"]
    if any(tool.startswith(("mcp__", "ReadMcpResource")) and not tool.startswith(_OWN_TOOLS) for tool in tools):
        # What an MCP server returns comes from outside, as in OpenClaw. A result does not name its tool.
        outside = {"toolName": "mcp", "result": {"details": {"mcpServer": True}}}
        messages.append({"role": "custom", "customType": "openclaw.nested-tool.v1", "details": outside})
    return messages


def _strings(value: Any) -> Iterator[str]:
    if type(value) is str:
        yield value
    elif type(value) is list or (type(value) is dict and value.get("type") not in ("base64", "image", "pdf")):
        for item in value.values() if type(value) is dict else value:
            yield from _strings(item)
