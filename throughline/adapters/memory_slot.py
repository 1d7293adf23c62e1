"""The Python side of the plugin that takes OpenClaw's memory slot."""

import os

import orjson

from throughline import session_keys
from throughline.control import flushes, provider
from throughline.files import read_bytes
from throughline.host.plugins import SLOT_SOURCE
from throughline.model import Identity, Json
from throughline.operations.resident import Resident
from throughline.sources.installation import Installation
from throughline.sources.loose import items, section

_FLUSH_FILE = orjson.loads(read_bytes(os.path.join(SLOT_SOURCE, "flush.json")))["plan"]["relativePath"]
_NAMELESS = "internal-session-effects:"
_MAX_FLUSHES = 100


class MemorySlot:
    def __init__(self, resident: Resident) -> None:
        self._resident = resident
        self._flushing: dict[str, str] = {}  # by a flush's session key, that of its conversation

    def before_prompt(self, request: Json, agent: str, key: str, identity: Identity) -> Json:
        if request["caller"].get("trigger") != "memory":
            library = self._resident.library(agent, identity)
            return {"appendSystemContext": provider.prompt(library, self._resident.settings)}
        if len(self._flushing) > _MAX_FLUSHES:
            del self._flushing[next(iter(self._flushing))]
        self._flushing[key] = key
        if session_keys.split(key)[1].startswith(_NAMELESS):
            history = [at for at in items(request.get("history")) if isinstance(at, int)]
            self._flushing[key] = flushes.source_of(self._installation(), agent, history) or key
        return {}

    def before_write(self, request: Json, agent: str, key: str) -> Json:
        arguments = section(request, "arguments")
        named = [arguments.get("path"), arguments.get("file_path"), *items(request.get("paths"))]
        paths = [path for path in named if isinstance(path, str)]
        if not (frozen := provider.frozen_among(self._installation().workspace_of(agent), paths)):
            return {}
        if frozen == [_FLUSH_FILE] and key in self._flushing and isinstance(arguments.get("content"), str):
            # No sender is named, as the history may be many people's.
            provider.flush(self._resident.library(agent, Identity(self._flushing[key])), arguments["content"])
            return {"params": arguments | {"content": ""}}  # a blocked write would count as a failed flush
        return {"block": True, "blockReason": provider.REFUSAL}

    def _installation(self) -> Installation:
        return Installation.find(self._resident.settings.state_dir)
