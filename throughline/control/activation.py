"""Give Throughline the memory slot. Nothing live changes until every check has passed."""

import os
from collections.abc import Callable, Iterator
from typing import NoReturn

from throughline import times
from throughline.control import adoption, checks, freezing, gateway, obstacles, slot
from throughline.control.plane import Plane
from throughline.control.restoration import Restoration
from throughline.errors import ThroughlineError
from throughline.files import read_bytes, write_whole
from throughline.host import plugins, wiring
from throughline.model import Json
from throughline.workspace import Workspace

_RECALL_TOOLS = {"memory_recall", "memory_store"}


def plan(plane: Plane) -> list[str]:
    installation = plane.installation
    lines = [
        f"move MEMORY.md and memory/*.md of {agent} out of {installation.workspace_of(agent)}, and serve them as notes"
        for agent in installation.agents()
    ]
    lines += [
        "turn off memory-core, with its search by embeddings, its `intent` tool and the `openclaw memory` command",
        "turn off dreaming, and its nightly job",
        "stop searching USER.md, which OpenClaw still injects, and DREAMS.md",
        "stop loading the last two daily files on /new; recent notes come as news, and older ones by search",
        "have OpenClaw write its config, which drops its comments; a copy is saved",
    ]
    if slot.can_stop_session_hook(installation.config):
        lines.append("turn off the session-memory hook, which copies the end of a session into memory/")
    if slot.has_extra_paths(installation):
        lines.append("stop searching the files under extraPaths, which are left where they are")
    return lines + list(map(str, slot.to_activate(installation.config, plane.plugin_folder)))


def activate(plane: Plane, workspaces: list[Workspace]) -> Json:
    """Finish an interrupted activation, or bring a finished one up to date, if that is what it finds."""
    with plane.locked():
        plane.require_installed()
        if plane.journal.mode == "restoring":
            raise ThroughlineError(str(plane.journal.unfinished))
        return _Activation(plane).run(workspaces)


class _Activation:
    def __init__(self, plane: Plane) -> None:
        self._plane, self._journal = plane, plane.journal
        self._kept: dict[str, list[str]] = {}
        self._outdated = False

    def run(self, workspaces: list[Workspace]) -> Json:
        plane, journal, before = self._plane, self._journal, self._journal.mode
        for workspace in workspaces:
            plane.enrol(workspace)
        if faults := list(self._faults()):
            raise ThroughlineError(f"nothing was changed, as a check failed. {'. '.join(faults)}")
        steps: dict[str, Callable[[], object]] = {
            "import": self._import,
            "freeze": self._freeze,
            "switch": self._switch,
            "restart": self._restart,
            "guard": self._guard,
        }
        if before == "active":
            for step in steps.values():
                step()
        else:
            if not self._has_begun:
                journal.mode, journal.activated_at, journal.outcome = "activating", times.now(), {}
            if not all(shadow.is_frozen for shadow in plane.shadows.values()):
                journal.steps = {}  # the final sync may have found something new to import
            plane.carry_out("activate", steps)
        snapshots = {agent: shadow.snapshot.digest for agent, shadow in plane.shadows.items()}
        journal.mode = "active"
        plane.record("control.activated", snapshots=snapshots)
        return {"mode": "active", "was": before, "snapshots": snapshots, "kept": self._kept}

    @property
    def _has_begun(self) -> bool:
        return any(shadow.is_frozen for shadow in self._plane.shadows.values())

    def _faults(self) -> Iterator[str]:
        plane = self._plane
        for shadow in plane.shadows.values():
            if shadow.is_frozen:
                shadow.snapshot.mend()
                shadow.snapshot.require_whole()
            yield from shadow.follow(plane.folder_of(shadow), thorough=True).problems
        if not self._has_begun:
            plane.save_settings()
        yield from obstacles.in_config(plane)
        if wiring.mode_of(plane.installation) != "plugin":
            yield "the plugin is not set up: run `throughline setup`, and restart the gateway"
            return
        names = ["host_version", "audit_chain", "mirror_integrity", "restore_readiness"]
        names += [] if self._has_begun else ["bridge_version", "gateway_health"]
        failed = [finding for finding in checks.measure(plane, names) if finding.status == "fail"]
        yield from (f"{finding.name}: {finding.detail}" for finding in failed)
        if not failed:
            yield from self._faults_of_gateway()

    def _faults_of_gateway(self) -> Iterator[str]:
        openclaw, shadows = self._plane.openclaw, self._plane.shadows
        if self._has_begun and gateway.settled(openclaw) == gateway.DOWN:
            yield "the gateway does not answer: start it, or go back with `throughline control restore`"
            return
        if self._has_begun:  # otherwise gateway_health has asked
            yield from obstacles.in_gateway(self._plane)
        if missing := _RECALL_TOOLS - gateway.tools_of(openclaw, next(iter(shadows))):
            yield f"the gateway lacks the tools {', '.join(sorted(missing))}: run `throughline doctor`"
        if unregistered := gateway.missing_in_trial(openclaw):
            yield f"this OpenClaw does not give the slot's plugin {', '.join(unregistered)}: upgrade Throughline"

    def _import(self) -> None:
        for shadow in self._plane.shadows.values():
            adoption.adopt(shadow)

    def _freeze(self) -> None:
        for agent, shadow in self._plane.shadows.items():
            shadow.mark_frozen(self._journal)
            if divergent := freezing.clear(shadow):
                self._kept[agent] = sorted({*divergent, *self._kept.get(agent, ())})

    def _switch(self) -> None:
        plane = self._plane
        self._outdated = not plugins.is_current(plugins.SLOT_SOURCE, plane.plugin_folder)
        os.makedirs(plane.plugin_folder, mode=0o700, exist_ok=True)
        for name in os.listdir(plugins.SLOT_SOURCE) if self._outdated else ():
            write_whole(os.path.join(plane.plugin_folder, name), read_bytes(os.path.join(plugins.SLOT_SOURCE, name)))
        plane.reread_config()
        try:
            plane.installation = slot.apply(
                plane.openclaw, slot.to_activate(plane.installation.config, plane.plugin_folder)
            )
        except ThroughlineError as error:
            self._fail(str(error))

    def _restart(self) -> None:
        openclaw = self._plane.openclaw
        serving = self._journal.mode == "active" and not self._outdated and gateway.provider(openclaw) == gateway.OURS
        if not serving and gateway.restart(openclaw, gateway.OURS) != gateway.OURS:
            self._fail("the gateway did not come back with Throughline in the slot: see its log")

    def _guard(self) -> None:
        """The guard came with the slot, so whatever was written since the freeze is kept now."""
        gateway.stop_dreaming(self._plane.openclaw)
        self._freeze()

    def _fail(self, cause: str) -> NoReturn:
        if self._journal.mode == "active":
            raise ThroughlineError(cause)
        Restoration(self._plane).run()
        raise ThroughlineError(f"{cause}. Native memory has been restored")
