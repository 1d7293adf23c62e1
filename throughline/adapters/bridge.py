"""The OpenClaw plugin's Python side: one JSON request a line in, one answer a line out."""

import os
import re
import select
import sys
from collections.abc import Callable, Iterator

import orjson

from throughline import session_keys
from throughline.adapters import tools
from throughline.adapters.memory_slot import MemorySlot
from throughline.errors import ThroughlineError, UsageError, explained
from throughline.model import Identity, Json
from throughline.operations.resident import Resident
from throughline.recall.enrichment import enrich
from throughline.sources.entries import decode_leniently
from throughline.sources.prompts import ANNOUNCEMENTS

_IDLE_SECONDS = 60
_MAX_TURNS = 1000  # sessions whose current turn is remembered
# What OpenClaw puts around a message for the model.
_ENVELOPE = (
    r"(?m)^[^\n]{0,100}:\n```json\n(?:(?!```).*\n)*```|^(?:Current time|Reference UTC):.*"
    r"|^\[(?:cron:|OpenClaw |Subagent |[^\]\n]{0,80}\d{4}-\d\d-\d\d)[^\]\n]{0,200}\]"
)


class Bridge:
    def __init__(self, resident: Resident, log: Callable[[str], None]) -> None:
        self._resident, self._log = resident, log
        self._turns: dict[str, Json] = {}
        self._slot = MemorySlot(resident)

    def serve(self) -> None:
        """Runs until the gateway closes the pipe."""
        for line in _lines(sys.stdin.fileno()):
            if line is None:
                self._resident.tick()
            else:
                answer = self.answer(decode_leniently(line))
                sys.stdout.buffer.write(orjson.dumps(answer, option=orjson.OPT_APPEND_NEWLINE))
                sys.stdout.buffer.flush()

    def answer(self, request: Json) -> Json:
        try:
            if request["hook"].startswith("slot_"):
                return {"id": request["id"], "result": self._for_slot(request)}
            text = self._text(request)
            result = {"result": {"prependContext": text}} if text and request["hook"] == "prompt" else {}
            return {"id": request["id"], "text": text, **result}
        except (ThroughlineError, OSError) as error:
            if request["hook"] != "tool" or not isinstance(error, UsageError):  # that may quote an argument
                self._log(str(explained(error)))
            return {"id": request["id"], "error": str(error)}

    def _for_slot(self, request: Json) -> Json:
        agent, key = _session(request["caller"])
        if request["hook"] == "slot_prompt":
            return self._slot.before_prompt(request, agent, key, _identity(key, request["caller"]))
        return self._slot.before_write(request, agent, key) if request["hook"] == "slot_write" else {"serving": True}

    def _text(self, request: Json) -> str:
        caller = request["caller"]
        agent, key = _session(caller)
        if request["hook"] == "turn_end":
            self._resident.catch_up(agent)
            return ""
        if request["hook"] == "prompt":
            self._turns.pop(key, None)
            self._turns[key] = caller
            if len(self._turns) > _MAX_TURNS:
                del self._turns[next(iter(self._turns))]
            library = self._resident.library(agent, _identity(key, caller))
            message = re.sub(_ENVELOPE, "", str(request.get("message") or "")[-20_000:])
            return enrich(library, self._resident.settings, message, "openclaw", caller.get("sessionId")).text
        arguments = request.get("arguments") or {}
        if session_keys.is_incognito(key) and (request["tool"] == "memory_store" or arguments.get("action") == "add"):
            raise ThroughlineError("nothing is stored from an incognito session")
        # A tool's context does not say what started the turn. Where the prompt's is lost, assume the narrowest.
        spoken = caller.get("requesterSenderId") or caller.get("senderIsOwner")
        turn = self._turns.get(key) or ({} if spoken else {"trigger": "heartbeat"})
        library = self._resident.library(agent, _identity(key, turn | caller))
        return tools.call(library, request["tool"], arguments)


def _session(caller: Json) -> tuple[str, str]:
    key = caller.get("sessionKey") or "unknown"
    return caller.get("agentId") or session_keys.split(key)[0], key


def _identity(key: str, caller: Json) -> Identity:
    provenance = caller.get("inputProvenance") or {}
    if provenance.get("kind") == "inter_session" and provenance.get("sourceTool") not in ANNOUNCEMENTS:
        return Identity(f"relay:{os.urandom(8).hex()}")  # the answer goes back to some other session
    if caller.get("trigger") in ("cron", "heartbeat"):
        return Identity(key, kind=caller["trigger"], job=str(caller.get("jobId") or "").lower())
    channel = caller.get("messageChannel") or caller.get("channel") or caller.get("messageProvider")
    sender = caller.get("requesterSenderId") or caller.get("senderId")
    if not sender or channel in (None, "webchat"):
        return Identity(key)
    return Identity(key, f"{channel}:{sender}", chat=str(caller.get("chatId") or caller.get("nativeChannelId") or ""))


def _lines(descriptor: int) -> Iterator[bytes | None]:
    """Yield each line, and None after a quiet minute."""
    pending = bytearray()
    while True:
        if not select.select([descriptor], [], [], _IDLE_SECONDS)[0]:
            yield None
        elif chunk := os.read(descriptor, 1 << 20):
            pending += chunk
            if b"\n" in chunk:
                *whole, pending = pending.split(b"\n")
                yield from map(bytes, filter(None, whole))
        else:
            return
