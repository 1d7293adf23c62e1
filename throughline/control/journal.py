"""Where one installation stands between native memory and ours, and how far an activation or restore has come.

OpenClaw has one memory slot for all its agents, so this lies beside their workspaces, not in one of them.
"""

import os
from typing import Literal

import orjson
from xxhash import xxh32_hexdigest

from throughline.config import Settings
from throughline.errors import ThroughlineError, UsageError
from throughline.files import private_folder, read_bytes, write_whole
from throughline.model import Json

VERSION = 1
Mode = Literal["off", "shadow", "activating", "active", "restoring"]
_UNFINISHED = {
    "activating": "an activation was interrupted or is under way: finish it with `throughline control activate`, "
    "or go back with `throughline control restore`",
    "restoring": "a restore was interrupted or is under way: finish it with `throughline control restore`",
}


class Journal:
    def __init__(self, folder: str) -> None:
        self.folder, self._path = folder, os.path.join(folder, "journal.json")
        self.mode: Mode = "off"
        self.agents: dict[str, str] = {}  # their workspaces
        self.anchors: dict[str, tuple[int, str]] = {}  # the end of each one's audit chain at the last control step
        self.saved: Json = {}  # the settings to go back to
        self.activated_at = 0
        self.steps: dict[str, str] = {}  # "begun" or "done", by "operation.step"
        self.outcome: Json = {}  # what the steps of the last restore found
        if os.path.exists(self._path):
            self._load()

    @classmethod
    def of(cls, settings: Settings, state_dir: str) -> "Journal":
        return cls(os.path.join(settings.home, f".control-{xxh32_hexdigest(os.fsencode(state_dir))}"))

    @property
    def unfinished(self) -> str | None:
        return _UNFINISHED.get(self.mode)

    @property
    def is_taken_over(self) -> bool:
        return self.mode not in ("off", "shadow")

    def file(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def save(self) -> None:
        private_folder(self.folder)
        write_whole(self._path, orjson.dumps({"version": VERSION, **self._fields()}, tuple, orjson.OPT_INDENT_2))

    def _fields(self) -> Json:
        return {name: value for name, value in vars(self).items() if name not in ("folder", "_path")}

    def _load(self) -> None:
        try:
            saved = orjson.loads(read_bytes(self._path))
            if saved["version"] > VERSION:
                raise UsageError(f"{self._path} was written by a newer Throughline: upgrade to open it")
            vars(self).update({name: type(default)(saved[name]) for name, default in self._fields().items()})
        except (ValueError, KeyError, TypeError):
            raise ThroughlineError(f"{self._path} is damaged: restore it from a backup") from None
