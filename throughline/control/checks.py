"""The named checks of `control verify`. They only measure, and their evidence holds nothing that time alone changes."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from importlib.metadata import version
from typing import NamedTuple

from throughline import times
from throughline.audit import Link
from throughline.control import adoption, freezing, gateway, mirror, native, obstacles, slot
from throughline.control.plane import Plane
from throughline.control.shadow import Shadow
from throughline.control.snapshot import digest_of
from throughline.errors import ThroughlineError, explained
from throughline.host import plugins, wiring
from throughline.model import Json, Memory

OLDEST_HOST = (2026, 7)
_MEND = "run `throughline control install`"
_REACTIVATE = "run `throughline control activate` again"


class Finding(NamedTuple):
    name: str
    status: str  # "pass", "fail" or "skip"
    detail: str
    evidence: Json


class _Skipped(Exception):
    pass


Check = Callable[[Plane, Json], Iterator[str]]  # fills the evidence in, and yields what is wrong


def measure(plane: Plane, names: Collection[str] = ()) -> list[Finding]:
    findings = []
    for check in _CHECKS:
        if (name := check.__name__.removeprefix("_")) in names or not names:
            evidence: Json = {}
            try:
                faults = list(check(plane, evidence))
            except _Skipped as skipped:
                findings.append(Finding(name, "skip", str(skipped), evidence))
                continue
            except (ThroughlineError, OSError) as error:
                faults = [str(explained(error))]
            findings.append(Finding(name, "fail" if faults else "pass", "; ".join(faults), evidence))
    return findings


def report(plane: Plane) -> Json:
    findings = measure(plane)
    measured = {"mode": plane.journal.mode, "checks": [finding._asdict() for finding in findings]}
    ok = all(finding.status != "fail" for finding in findings)
    run = {"at": times.to_iso(times.now()), "run": os.urandom(8).hex(), "evidence_digest": digest_of(measured)}
    return {"ok": ok, **measured, **run, "report_digest": digest_of(run)}


def _host_version(plane: Plane, evidence: Json) -> Iterator[str]:
    evidence["version"] = found = plane.openclaw.version()
    if not found or tuple(map(int, found.split(".")[:2])) < OLDEST_HOST:
        yield f"OpenClaw is {evidence['version'] or 'of an unknown release'}: upgrade it to 2026.7 or later"


def _bridge_version(plane: Plane, evidence: Json) -> Iterator[str]:
    installation = plane.installation
    if wiring.mode_of(installation) != "plugin" and plane.journal.mode == "shadow":
        raise _Skipped("the plugin is not set up, and activation needs it: run `throughline setup`")
    if not plugins.is_current(plugins.RECALL_SOURCE, plugins.installed_at(installation)):
        yield "the installed plugin is not this release's: run `throughline setup` again"
    if plane.journal.mode == "active" and not plugins.is_current(plugins.SLOT_SOURCE, plane.plugin_folder):
        yield f"the memory slot's plugin is not this release's: {_REACTIVATE}"
    command = plugins.bridge_command(installation)
    evidence["version"] = plugins.release_behind(command)
    if evidence["version"] != version("openclaw-throughline"):
        yield f"the plugin runs {command[0]}, which is not this release: run `throughline setup` again"
    with suppress(ValueError, IndexError):
        home = command[command.index("--home") + 1]
        for agent, path in plane.journal.agents.items():
            if os.path.dirname(path) != home:
                yield f"the plugin keeps its memory in {home}, but {agent} is mirrored in {path}: install without -w"


def _mirror_integrity(plane: Plane, evidence: Json) -> Iterator[str]:
    for agent in sorted(plane.journal.agents.keys() - plane.shadows.keys()):
        yield f"the workspace of {agent} is missing: {_MEND}"
    for agent, shadow in plane.shadows.items():
        snapshot = shadow.snapshot
        evidence[agent] = {"snapshot": snapshot.digest, "files": len(snapshot.files)}
        passages = shadow.passages()  # first, which leaves `faults` no sound copy to read again
        if faults := snapshot.faults():
            yield f"{_some(faults.values())}: {'restore it from a backup' if shadow.is_frozen else _MEND}"
        elif not _mirror_holds(shadow, passages):
            yield f"the mirror of {agent} is not what its snapshot holds: {_MEND}"
        if not shadow.is_frozen:
            found = native.listing(folder := plane.folder_of(shadow))
            stale = snapshot.stale(found) if folder == snapshot.folder else [folder]
            if behind := [path for path in stale if not _is_copied(shadow, path, found)]:
                yield f"the mirror of {agent} is behind on {_some(behind)}: run `throughline memory sync`"


def _audit_chain(plane: Plane, evidence: Json) -> Iterator[str]:
    for agent, shadow in plane.shadows.items():
        evidence[agent] = shadow.chain.last()._asdict()
        if fault := shadow.chain.fault(Link(*plane.journal.anchors[agent])):
            yield f"{fault}; keep it as evidence, move {shadow.chain.folder} away, and {_MEND} to begin a new chain"


def _active_configuration(plane: Plane, evidence: Json) -> Iterator[str]:
    if plane.journal.mode == "shadow":
        raise _Skipped("Throughline does not have the memory slot")
    installation = plane.installation
    evidence["slot"] = slot.holder(installation.config)
    if plane.journal.unfinished:
        yield plane.journal.unfinished
        return
    yield from obstacles.in_config(plane)
    if changes := slot.to_activate(installation.config, plane.plugin_folder):
        yield f"OpenClaw's config has lost {', '.join(change.name for change in changes)}: {_REACTIVATE}"
    if lacking := [
        one.name for one in wiring.changes(installation, plane.settings, "plugin") if "command" not in one.path
    ]:
        yield f"OpenClaw's config lacks {', '.join(lacking)}: run `throughline setup` again"
    for agent in installation.agents():
        if not ((shadow := plane.shadows.get(agent)) and shadow.is_frozen):
            yield f"the native memory of the new agent {agent} has not been taken over: {_REACTIVATE}"
            continue
        with shadow.store() as store:
            if missing := adoption.due(shadow, store).keys() - adoption.adopted(store).keys():
                yield f"the store of {agent} lacks {len(missing)} native passages: {_REACTIVATE}"


def _shadow_safety(plane: Plane, evidence: Json) -> Iterator[str]:
    if plane.journal.mode != "shadow":
        raise _Skipped("not in shadow mode")
    evidence["slot"] = slot.holder(plane.installation.config)
    if evidence["slot"] == slot.PLUGIN:
        yield "Throughline has the memory slot without an activation: run `throughline control restore`"
    for agent, shadow in plane.shadows.items():
        with shadow.store() as store:
            if adopted := adoption.adopted(store):
                yield f"{len(adopted)} native passages of {agent} can reach a prompt: run `throughline control restore`"


def _frozen_paths(plane: Plane, evidence: Json) -> Iterator[str]:
    if plane.journal.mode != "active":
        raise _Skipped("the native files are not frozen")
    for agent, shadow in plane.shadows.items():
        written = sorted(freezing.intruders(plane.folder_of(shadow))) if shadow.is_frozen else []
        evidence[agent] = {"written": written, "kept": sum(1 for _ in freezing.evidence(shadow.workspace))}
        if written:
            yield f"{_some(written)} of {agent} was written past the guard: to keep it and clear it, {_REACTIVATE}"


def _restore_readiness(plane: Plane, evidence: Json) -> Iterator[str]:
    evidence["saved"] = digest_of(plane.journal.saved)
    if fault := plane.why_settings_unreadable():
        yield fault
    if not os.access(os.path.dirname(plane.installation.config_path), os.W_OK):
        yield f"{plane.installation.config_path} cannot be replaced: run as OpenClaw's user"
    for shadow in plane.shadows.values():
        if faults := shadow.snapshot.faults():
            yield f"{_some(faults.values())}, so it cannot be restored"
        if moved := plane.why_misplaced(shadow):
            yield moved
        folder = plane.folder_of(shadow)
        if shadow.snapshot.files and not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
            yield f"{folder} is missing or not writable: create it, or give it to this user"


def _gateway_health(plane: Plane, evidence: Json) -> Iterator[str]:
    evidence["provider"] = gateway.DOWN
    if wiring.mode_of(plane.installation) == "plugin" and (
        why := plugins.why_not_loaded(plane.settings, plane.installation)
    ):
        yield f"the plugin is not loaded, as {why}"
        return
    evidence["provider"] = found = gateway.provider(plane.openclaw)
    expected = {"shadow": gateway.NATIVE, "active": gateway.OURS}.get(plane.journal.mode, found)
    if found == gateway.DOWN:
        yield "the gateway does not answer: start it, and see `openclaw gateway status`"
    elif found != expected:
        yield f"the running gateway has {found} memory, not {expected}: run `openclaw gateway restart`"
    else:
        yield from obstacles.in_gateway(plane)


_CHECKS: tuple[Check, ...] = (
    _host_version,
    _bridge_version,
    _mirror_integrity,
    _audit_chain,
    _active_configuration,
    _shadow_safety,
    _frozen_paths,
    _restore_readiness,
    _gateway_health,
)


def _mirror_holds(shadow: Shadow, passages: list[Memory]) -> bool:
    """Times are not compared, as a passage keeps the one at which it was first seen."""
    if not os.path.exists(shadow.workspace.file(mirror.FILE)):
        return False
    with shadow.mirror() as mirrored, shadow.store() as store:
        forgotten = store.retired([note.id for note in passages])
        held, wanted = (
            {note.id: (note.text, note.detail, note.origin) for note in notes if note.id not in forgotten}
            for notes in (mirrored.notes(), passages)
        )
    return held == wanted


def _is_copied(shadow: Shadow, path: str, found: dict[str, native.Found]) -> bool:
    """A file that was only touched has a new stamp."""
    return path in found and not found[path].link and shadow.snapshot.holds(path, found[path])


def _some(names: Collection[str]) -> str:
    return next(iter(names)) + f" (and {len(names) - 1} more)" * (len(names) > 1)
