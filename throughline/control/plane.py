"""An installation with its agents' shadows: what every control command works on."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

from throughline.config import Settings
from throughline.control import freezing, slot
from throughline.control.journal import Journal
from throughline.control.mirror import remove_mirror
from throughline.control.shadow import POINTER, Shadow
from throughline.control.snapshot import Changes, digest_of
from throughline.errors import Busy, ThroughlineError, UsageError
from throughline.files import locked, private_folder, read_bytes, write_whole
from throughline.host.command import OpenClaw
from throughline.sources.installation import Installation
from throughline.workspace import Workspace

_SAVED_CONFIG = "openclaw.json.saved"


class Plane:
    def __init__(self, settings: Settings, installation: Installation, journal: Journal, program: str | None) -> None:
        self.settings, self.installation, self.journal = settings, installation, journal
        self.openclaw = OpenClaw(installation.state_dir, installation.config_path, program)
        self.plugin_folder = journal.file("plugin")
        self._held = ExitStack()
        self.shadows = self._open_shadows(lock=False)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """No other control command and no sync runs meanwhile."""
        private_folder(self.journal.folder)
        with self._held:
            self._held.enter_context(locked(self.journal.file("lock")))
            self.journal = Journal(self.journal.folder)
            self.reread_config()
            self.shadows = self._open_shadows(lock=True)
            yield

    def require_installed(self) -> None:
        if self.journal.mode == "off":
            raise UsageError("the control plane is not installed here: run `throughline control install`")

    def reread_config(self) -> None:
        self.installation = Installation(self.installation.state_dir, self.installation.config_path)

    def folder_of(self, shadow: Shadow) -> str:
        frozen = shadow.is_frozen and shadow.snapshot.folder
        return frozen or self.installation.workspace_of(shadow.agent)

    def why_misplaced(self, shadow: Shadow) -> str | None:
        """With two folders there, only the user knows which is the agent's."""
        frozen, present = self.folder_of(shadow), self.installation.workspace_of(shadow.agent)
        if shadow.agent not in self.installation.agents() or os.path.realpath(frozen) == os.path.realpath(present):
            return None
        return (
            f"the files of {shadow.agent} came from {frozen}, but its workspace is now {present}: "
            "move the old folder away to use the new one, or set the agent's `workspace` back"
        )

    def enrol(self, workspace: Workspace) -> None:
        """Begin to mirror an agent. The journal names it last, so an agent that it names has a snapshot."""
        agent, found = workspace.agent, self.installation
        if agent in self.shadows:
            if self.shadows[agent].workspace.path != workspace.path:
                raise UsageError(f"{agent} is mirrored in {self.journal.agents[agent]}: run `control uninstall` first")
            self.shadows[agent].join(self.journal)
            return
        shadow = Shadow(workspace)
        self._held.enter_context(shadow.locked())
        workspace.record(state_dir=found.state_dir, config=found.config_path, timezone=found.timezone)
        if not shadow.is_frozen:
            shadow.snapshot.follow(found.workspace_of(agent))
        elif not self.journal.is_taken_over:
            shadow.recover(self.journal)
        shadow.follow_move(found)
        self.shadows[agent], self.journal.agents[agent] = shadow, workspace.path
        self.journal.mode = "shadow" if self.journal.mode == "off" else self.journal.mode
        self.journal.anchors[agent] = shadow.chain.add("control.installed", snapshot=shadow.snapshot.digest)
        self.journal.save()
        shadow.join(self.journal)

    def install(self, workspaces: list[Workspace]) -> dict[str, Changes]:
        """Repeating it mends a mirror, and begins a new audit chain if the old one has been moved away."""
        with self.locked():
            if self.journal.unfinished:
                raise ThroughlineError(self.journal.unfinished)
            for workspace in workspaces:
                self.enrol(workspace)
            if self.journal.mode != "active":
                self.save_settings()
            elif not os.path.exists(self.journal.file(_SAVED_CONFIG)):
                self.journal.saved["copy"] = self._copy_config()
            return {workspace.agent: self._mend(self.shadows[workspace.agent]) for workspace in workspaces}

    def uninstall(self) -> None:
        """The audit chains and the evidence stay."""
        with self.locked():
            if self.journal.is_taken_over or any(shadow.is_frozen for shadow in self.shadows.values()):
                raise UsageError("Throughline holds the native files: run `throughline control restore` first")
            for shadow in self.shadows.values():
                shadow.chain.add("control.uninstalled")
                for path in filter(os.path.exists, (shadow.workspace.file(POINTER), shadow.snapshot.path)):
                    os.remove(path)
                remove_mirror(shadow.workspace)
                shutil.rmtree(shadow.snapshot.copies, ignore_errors=True)
            shutil.rmtree(self.journal.folder)

    def save_settings(self) -> None:
        self.journal.saved = slot.saved_from(self.installation.config) | {"copy": self._copy_config()}
        self.journal.save()

    def why_settings_unreadable(self) -> str | None:
        saved, copy = self.journal.saved, self.journal.file(_SAVED_CONFIG)
        with suppress(KeyError, TypeError):
            slot.to_restore(slot.as_patch(slot.to_activate({}, "")), "", saved)  # reads all that a restore will
            if os.path.exists(copy) and digest_of(read_bytes(copy)) == saved["copy"]:
                return None
        return f"the saved configuration in {self.journal.folder} is missing or altered: restore it from a backup"

    def carry_out(self, operation: str, steps: Mapping[str, Callable[[], object]]) -> None:
        """Do the steps that are not done. One that was only begun is done again, so each must bear that."""
        for name, step in steps.items():
            if self.journal.steps.get(key := f"{operation}.{name}") != "done":
                self.journal.steps[key] = "begun"
                self.journal.save()
                step()
                self.journal.steps[key] = "done"
                self.record("control.step", step=key)

    def record(self, event: str, **facts: object) -> None:
        """Add an entry to every agent's chain, and save the journal."""
        for agent, shadow in self.shadows.items():
            self.journal.anchors[agent] = shadow.chain.add(event, **facts)
        self.journal.save()

    def _copy_config(self) -> str:
        path = self.installation.config_path
        write_whole(self.journal.file(_SAVED_CONFIG), copy := read_bytes(path) if os.path.exists(path) else b"{}")
        return digest_of(copy)

    def _mend(self, shadow: Shadow) -> Changes:
        anchor = self.journal.anchors[shadow.agent]
        if not os.path.exists(shadow.chain.folder):
            self.journal.anchors[shadow.agent] = shadow.chain.add("audit.restarted", lost_after=anchor[1])
        self.journal.save()
        if shadow.is_frozen:
            changes = Changes()
            shadow.snapshot.mend()
            shadow.snapshot.require_whole()
        else:
            changes = shadow.snapshot.follow(self.folder_of(shadow), thorough=True)
        shadow.rebuild()
        return changes

    def _open_shadows(self, *, lock: bool) -> dict[str, Shadow]:
        workspaces = {agent: Workspace(path, self.settings) for agent, path in self.journal.agents.items()}
        for agent, workspace in workspaces.items():
            if not workspace.exists and self.journal.is_taken_over:
                raise ThroughlineError(f"{workspace.path}, with the native files of {agent}, is missing: restore it")
        shadows = {agent: Shadow(workspace) for agent, workspace in workspaces.items() if workspace.exists}
        for shadow in shadows.values():
            if lock:  # first, as the snapshot is read once and kept
                self._held.enter_context(shadow.locked())
            shadow.follow_move(self.installation)
        return shadows


def sync(shadow: Shadow, *, wait: bool = True) -> tuple[Changes, list[str]]:
    """Follow the native files or, once they are frozen, keep what is written in their place. Return both."""
    with shadow.locked(wait=wait):
        journal = shadow.journal()
        if journal.unfinished:
            raise ThroughlineError(journal.unfinished)
        if not (installation := Installation.recorded_in(shadow.workspace)):
            raise ThroughlineError(f"OpenClaw's state for {shadow.agent} is out of reach: run this where it is")
        if not shadow.is_frozen:
            return shadow.follow(installation.workspace_of(shadow.agent)), []
        if shadow.snapshot.damaged:
            shadow.snapshot.require_whole()
        shadow.follow_move(installation)
        return Changes(), freezing.keep_divergent(shadow)


def sync_if_free(workspace: Workspace) -> Changes:
    """A control command that is under way or unfinished has the native files to itself."""
    with suppress(Busy):
        if (shadow := Shadow.of(workspace)) and not shadow.journal().unfinished:
            return sync(shadow, wait=False)[0]
    return Changes()
