"""One agent's memory on disk: whose it is, its hashing key, and where its parts lie."""

from __future__ import annotations

import os
from contextlib import suppress
from datetime import tzinfo
from functools import cached_property
from typing import TYPE_CHECKING

import orjson
from xxhash import xxh32_hexdigest

from throughline import times
from throughline.config import Settings, absolute
from throughline.errors import ThroughlineError, UsageError
from throughline.files import locked, read_bytes, write_whole
from throughline.model import Json

if TYPE_CHECKING:
    from throughline.hashing import Hasher

VERSION = 1
MANIFEST = "workspace.json"
KEY = "hashing.key"
MEMORIES = "memories"  # the file store's folder
_SETUP_LOCK = "setup.lock"
_KEY_LENGTH = 64
# Facts that change often are kept apart, so that two clones of a workspace in git do not conflict over them.
_LOCAL, _LOCAL_FACTS = "local.json", ("consolidated_at", "config_changed")
_NOT_FOR_GIT = f"""
# Throughline: the key, and what is unfiled or can be rebuilt. Only {MEMORIES}/ and {MANIFEST} belong in git.
/{KEY}
/inbox/
/guests/
/memory.sqlite*
/*.lock
/*.json
!/{MANIFEST}
*.partial
/{MEMORIES}/*~
/{MEMORIES}/*.orig
/{MEMORIES}/.*.sw?
"""


class Workspace:
    def __init__(self, path: str, settings: Settings | None = None) -> None:
        """The settings name a store's server, which the workspace does not record. Without them, the usual apply."""
        self.path, self.settings = absolute(path), settings
        self.manifest = self._read_manifest()

    @property
    def exists(self) -> bool:
        return bool(self.manifest)

    @property
    def agent(self) -> str:
        return str(self.manifest["agent"])

    @property
    def store_path(self) -> str:
        return self.file("memory.sqlite")

    @property
    def roster_path(self) -> str:
        return self.file("roster.json")

    @property
    def store_is_lost(self) -> bool:
        truth = {"sqlite": self.store_path, "file": self.file(MEMORIES)}.get(self.manifest.get("store", ""))
        return truth is not None and bool(self.manifest.get("drained")) and not os.path.exists(truth)

    def zone(self, settings: Settings) -> tzinfo | None:
        return times.zone_named(settings.timezone or self.manifest.get("timezone", ""))

    def file(self, name: str) -> str:
        return os.path.join(self.path, name)

    @cached_property
    def hasher(self) -> Hasher:
        from throughline.hashing import Hasher

        return Hasher(self.check_key())

    def check_key(self) -> bytes:
        """Return the key. Under another one every look-up would come back empty, and every memory be doubled."""
        remedy = "restore it from a backup, or move the workspace away and run `throughline backfill`"
        try:
            key = read_bytes(self.file(KEY)).strip()
        except FileNotFoundError:
            raise UsageError(f"the hashing key {self.file(KEY)} is missing: {remedy}") from None
        if check_of(key) != self.manifest["key_check"]:
            raise UsageError(f"{self.file(KEY)} is not the key that this workspace was made with: {remedy}")
        return key

    def check(self, agent: str | None, store: str) -> None:
        """Refuse to use one agent's memory, or one store's, as another's."""
        if agent and agent != self.agent:
            raise UsageError(f"{self.path} is the memory of agent {self.agent}, not {agent}: name another workspace")
        if store and store != self.manifest["store"]:
            raise UsageError(f"{self.path} uses the {self.manifest['store']} store, not {store}: unset `store`")

    def create(self, agent: str, store: str, key: bytes = b"") -> None:
        """Make the workspace, unless another process just has. The manifest comes last, so it proves the rest."""
        os.makedirs(self.path, mode=0o700, exist_ok=True)
        if any(name in ("AGENTS.md", "SOUL.md", "MEMORY.md", "openclaw.json") for name in os.listdir(self.path)):
            raise UsageError(f"{self.path} is OpenClaw's own folder, which the agent can read: name an empty folder")
        with locked(self.file(_SETUP_LOCK)):
            self.manifest = self._read_manifest()
            if not self.exists:
                os.chmod(self.path, 0o700)
                if store == "file":  # before there is a key to commit
                    self._prepare_for_git()
                if not os.path.exists(self.file(KEY)):
                    write_whole(self.file(KEY), key or os.urandom(32).hex().encode() + b"\n")
                key_check = check_of(read_bytes(self.file(KEY)))
                self._write({"version": VERSION, "agent": agent, "store": store or "sqlite", "key_check": key_check})
        self.check(agent, store)

    def record(self, **facts: object) -> None:
        """Add to the manifest."""
        if any(self.manifest.get(name) != value for name, value in facts.items()):
            with locked(self.file(_SETUP_LOCK)):
                self.manifest = self._read_manifest()
                self._write(self.manifest | facts)

    def _prepare_for_git(self) -> None:
        # Two clones add lines to the end of the ledger, and both are right.
        for name, rules in (
            (".gitignore", _NOT_FOR_GIT),
            (".gitattributes", f"\n/{MEMORIES}/ledger.txt merge=union\n"),
        ):
            theirs = read_bytes(self.file(name)) if os.path.exists(self.file(name)) else b""
            if rules.strip().encode() not in theirs:
                write_whole(self.file(name), theirs + (rules if theirs else rules.lstrip()).encode())

    def _write(self, manifest: Json) -> None:
        changed = {key for key, value in manifest.items() if self.manifest.get(key) != value}
        for name, local in ((_LOCAL, True), (MANIFEST, False)):
            part = {key: value for key, value in manifest.items() if (key in _LOCAL_FACTS) == local}
            if not changed.isdisjoint(part):
                write_whole(self.file(name), orjson.dumps(part, option=orjson.OPT_INDENT_2), durable=not local)
        self.manifest = manifest

    def _read_manifest(self) -> Json:
        path = self.file(MANIFEST)
        try:
            manifest: Json = orjson.loads(read_bytes(path))
            version, *_ = (manifest[name] for name in ("version", "agent", "store", "key_check"))
            newer = version > VERSION
        except FileNotFoundError:
            return {}
        except NotADirectoryError:
            raise UsageError(f"{self.path} is not a folder: name a folder as the workspace") from None
        except OSError as error:
            raise ThroughlineError(f"cannot read {path}: {error.strerror}; run as the user who owns it") from None
        except (ValueError, KeyError, TypeError):
            raise ThroughlineError(f"{path} is damaged: restore it, or resolve its merge conflict") from None
        if newer:
            raise UsageError(f"{self.path} was written by a newer Throughline: upgrade to open it")
        with suppress(FileNotFoundError, ValueError, TypeError):  # these only save work
            manifest |= orjson.loads(read_bytes(self.file(_LOCAL)))
        return manifest


def check_of(key: bytes) -> str:
    """Tells keys apart, and is too short to help in finding one."""
    return xxh32_hexdigest(key.strip())


def shared_key(settings: Settings) -> bytes:
    """Return the key that `key_file` names, or nothing if it is unset."""
    if not settings.key_file:
        return b""
    remedy = "copy a workspace's hashing.key there, or make one with `openssl rand -hex 32`"
    try:
        key = read_bytes(absolute(settings.key_file))
    except OSError as error:
        raise UsageError(f"cannot read the key_file {settings.key_file}: {error.strerror}; {remedy}") from None
    if len(key.strip()) != _KEY_LENGTH or key.strip().strip(b"0123456789abcdefABCDEF"):
        raise UsageError(f"the key_file {settings.key_file} does not hold {_KEY_LENGTH} hex digits: {remedy}")
    return key


def default_workspace(settings: Settings, agent: str, state_dir: str) -> Workspace:
    """Return <home>/<agent>, or a folder beside it if that one belongs to another OpenClaw installation."""
    usual = Workspace(os.path.join(settings.home, agent), settings)
    if usual.manifest.get("state_dir", state_dir) == state_dir:
        return usual
    return Workspace(f"{usual.path}@{xxh32_hexdigest(os.fsencode(state_dir))}", settings)


def workspaces_in(parent: str, settings: Settings | None = None) -> list[Workspace]:
    names = sorted(os.listdir(parent)) if os.path.isdir(parent) else []
    folders = (os.path.join(parent, name) for name in names)
    return [Workspace(folder, settings) for folder in folders if os.path.exists(os.path.join(folder, MANIFEST))]


def check_outlives_container(workspace: str, state_dir: str) -> None:
    """Refuse a default folder that would vanish with the container while OpenClaw's state stays."""
    in_container = "KUBERNETES_SERVICE_HOST" in os.environ or any(
        map(os.path.exists, ("/.dockerenv", "/run/.containerenv"))
    )
    if in_container and _mount_point(workspace) == "/" and _mount_point(state_dir) != "/":
        raise UsageError(
            f"{workspace} would vanish with this container, while {state_dir} is on a volume: "
            "mount a volume for the memory and set THROUGHLINE_HOME to it"
        )


def _mount_point(path: str) -> str:
    path = os.path.realpath(path)
    while not os.path.ismount(path):
        path = os.path.dirname(path)
    return path
