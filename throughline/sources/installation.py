"""Find an OpenClaw installation, its config and its agents, as OpenClaw itself does."""

import os
import re
from contextlib import suppress
from typing import Any

import orjson

from throughline.config import absolute
from throughline.errors import UsageError
from throughline.files import read_bytes
from throughline.model import Json
from throughline.sources.loose import items, section
from throughline.workspace import Workspace

_MAX_INCLUDE_DEPTH = 10  # OpenClaw's own limit
_DATABASE = "openclaw-agent.sqlite"


class Installation:
    def __init__(self, state_dir: str, config_path: str) -> None:
        self.state_dir = state_dir
        self.config_path = config_path
        self.config_changed = 0  # when a config file was last written
        config = self._read(config_path, 0) if os.path.exists(config_path) else {}
        if not isinstance(config, dict):
            raise UsageError(f"{config_path} does not hold an object: run `openclaw doctor`")
        self.config: Json = config

    @classmethod
    def find(cls, state_dir: str = "") -> "Installation":
        usual, folder = state_dir_of(""), state_dir_of(state_dir)
        if not os.path.isdir(folder):
            raise UsageError(f"there is no OpenClaw state directory at {folder}: name it with --state-dir")
        names = [os.path.join(folder, name) for name in ("openclaw.json", "clawdbot.json")]
        found = next(filter(os.path.exists, names), None)
        # The variable describes the installation in the environment, not another that --state-dir names.
        if (named := os.environ.get("OPENCLAW_CONFIG_PATH", "").strip()) and (folder == usual or not found):
            found = _expand(named)
        return cls(folder, found or names[0])

    @classmethod
    def recorded_in(cls, workspace: Workspace) -> "Installation | None":
        """Return the one that a workspace was captured from, if its state directory is within reach."""
        state_dir = workspace.manifest.get("state_dir", "")
        return cls(state_dir, workspace.manifest.get("config", "")) if os.path.isdir(state_dir) else None

    @property
    def main_key(self) -> str:
        return str(section(self.config, "session").get("mainKey") or "main").strip().lower()

    @property
    def timezone(self) -> str:
        return str(section(self.config, "agents", "defaults").get("userTimezone") or "")

    def agents(self) -> list[str]:
        folder = os.path.join(self.state_dir, "agents")
        try:
            found = [entry.name for entry in os.scandir(folder) if entry.is_dir()] if os.path.isdir(folder) else []
            names = {*self._agent_entries(), *(name for name in found if name == agent_id(name))}
            if not names and (self.config or self.is_bare_folder()):
                names = {"main"}
        except OSError as error:
            raise UsageError(f"cannot list {error.filename}: {error.strerror}; run as OpenClaw's user") from None
        return sorted(names)

    def is_bare_folder(self) -> bool:
        """Transcripts lie in the folder itself, which then serves whichever agent is named."""
        if os.path.isdir(os.path.join(self.state_dir, "agents")):
            return False
        return any(".jsonl" in name.lower() for name in os.listdir(self.state_dir))

    def agent_setting(self, agent: str, name: str) -> Json:
        return section(self.config, "agents", "defaults", name) | section(self._agent_entries(), agent, name)

    def workspace_of(self, agent: str) -> str:
        """Return the folder of the agent's own files, such as SOUL.md."""
        entries = self._agent_entries()
        if own := section(entries, agent).get("workspace"):
            return _expand(str(own))
        marked = [name for name in entries if section(entries, name).get("default")]
        # In the older `agents.list` the first is the default. Of several `entries`, none is unless it is marked.
        sole_or_first = entries if len(entries) < 2 or not section(self.config, "agents", "entries") else [None]
        is_default = agent == next(iter(marked or sole_or_first), "main")
        if common := section(self.config, "agents", "defaults").get("workspace"):
            return _expand(str(common) if is_default else os.path.join(str(common), agent))
        if is_default and (named := os.environ.get("OPENCLAW_WORKSPACE_DIR", "").strip()):
            return _expand(named)
        return os.path.join(self.state_dir, "workspace" if is_default else f"workspace-{agent}")

    def storage(self, agent: str) -> tuple[list[str], list[str]]:
        """Return the session indexes and the databases that the agent may have. Transcripts lie beside an index."""
        if self.is_bare_folder():
            home = os.path.dirname(self.state_dir)
            return [os.path.join(self.state_dir, "sessions.json")], [os.path.join(home, "agent", _DATABASE)]
        home = os.path.join(self.state_dir, "agents", agent)
        indexes = [os.path.join(home, "sessions", "sessions.json")]
        databases = [os.path.join(home, "agent", _DATABASE)]
        if moved := section(self._agent_entries(), agent).get("agentDir"):
            databases.append(os.path.join(_expand(str(moved)), _DATABASE))
        if store := section(self.config, "session").get("store"):
            if "{agentId}" not in str(store) and len(self.agents()) > 1:
                raise UsageError(f"session.store in {self.config_path} is shared by several agents: add {{agentId}}")
            path = _expand(str(store).replace("{agentId}", agent))
            folder = os.path.dirname(path)
            indexes.append(path if path.endswith(".json") else os.path.join(folder, "sessions.json"))
            databases += [os.path.splitext(path)[0] + ".sqlite", os.path.join(folder, _DATABASE)]
            databases.append(os.path.join(os.path.dirname(folder), "agent", _DATABASE))
        return list(dict.fromkeys(indexes)), list(dict.fromkeys(databases))

    def _agent_entries(self) -> Json:
        agents = section(self.config, "agents")
        listed = {entry.get("id"): entry for entry in items(agents.get("list")) if isinstance(entry, dict)}
        return {agent_id(str(name)): entry for name, entry in (listed | section(agents, "entries")).items() if name}

    def _read(self, path: str, depth: int) -> Any:
        if depth > _MAX_INCLUDE_DEPTH:
            raise UsageError(f"$include nests more than {_MAX_INCLUDE_DEPTH} deep at {path}: remove the cycle")
        try:
            text = read_bytes(path).decode("utf-8-sig")
            self.config_changed = max(self.config_changed, os.stat(path).st_mtime_ns // 1_000_000)
            value = _decode(text)
        except OSError as error:
            raise UsageError(f"cannot read OpenClaw's config {path}: {error.strerror}; check its mode") from None
        except ValueError:  # its message can quote a token
            raise UsageError(f"OpenClaw's config {path} is not JSON5 in UTF-8: run `openclaw doctor`") from None
        return self._resolve(value, os.path.dirname(path), depth) if "$" in text else value

    def _resolve(self, value: Any, folder: str, depth: int) -> Any:
        """Apply $include and ${VARIABLE}."""
        if isinstance(value, str):
            return re.sub(r"(?<!\$)\$\{([A-Z_][A-Z0-9_]*)\}", lambda use: os.environ.get(use[1]) or use[0], value)
        if isinstance(value, list):
            return [self._resolve(item, folder, depth) for item in value]
        if not isinstance(value, dict):
            return value
        merged: Any = {}
        for name in items(value.pop("$include", None)):
            merged = _merge(merged, self._read(os.path.join(folder, str(name)), depth + 1))
        own = {key: self._resolve(item, folder, depth) for key, item in value.items()}
        return _merge(merged, own) if own else merged


def state_dir_of(given: str) -> str:
    if given:
        return os.path.realpath(absolute(given))
    if named := os.environ.get("OPENCLAW_STATE_DIR", "").strip():
        return os.path.realpath(_expand(named))
    profile = os.environ.get("OPENCLAW_PROFILE", "").strip()
    names = [f".openclaw-{profile}"] if profile.lower() not in ("", "default") else [".openclaw", ".clawdbot"]
    folders = [_expand(f"~/{name}") for name in names]
    return os.path.realpath(next(filter(os.path.isdir, folders), folders[0]))


def agent_id(name: str) -> str:
    """Spell an agent's id as OpenClaw does, which also makes it safe as a folder name."""
    name = name.strip().lower()
    if name.isascii() and name[:1].isalnum() and name.replace("-", "").replace("_", "").isalnum():
        return name[:64]
    return re.sub(r"[^a-z0-9_-]+", "-", name).strip("-")[:64] or "main"


def _decode(text: str) -> Any:
    """OpenClaw itself writes plain JSON, which spares a run the import of a JSON5 parser."""
    with suppress(ValueError, TypeError):
        orjson.dumps(value := orjson.loads(text))  # refuses nesting that is too deep to walk
        return value
    import pyjson5

    try:
        return pyjson5.decode(text, maxdepth=100)
    except pyjson5.Json5Exception:
        raise ValueError from None


def _expand(path: str) -> str:
    home = os.environ.get("OPENCLAW_HOME", "").strip()
    return absolute(home + path[1:] if home and (path == "~" or path.startswith("~/")) else path)


def _merge(first: Any, second: Any) -> Any:
    if isinstance(first, dict) and isinstance(second, dict):
        return first | {key: _merge(first.get(key), value) for key, value in second.items()}
    return first + second if isinstance(first, list) and isinstance(second, list) else second
