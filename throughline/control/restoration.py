"""Give the memory back to OpenClaw, and rehearse that without touching anything."""

import os
from collections.abc import Callable
from functools import partial

from throughline import times
from throughline.control import additions, adoption, freezing, gateway, slot, thawing
from throughline.control.mirror import remove_mirror
from throughline.control.plane import Plane
from throughline.control.shadow import Shadow
from throughline.control.snapshot import digest_of
from throughline.errors import ThroughlineError
from throughline.files import fsync_all
from throughline.model import Json
from throughline.workspace import Workspace


def drill(plane: Plane) -> Json:
    plane.require_installed()
    for shadow in plane.shadows.values():
        shadow.snapshot.require_whole()
        thawing.rehearse(shadow.snapshot, shadow.workspace.file("control"))
    if fault := plane.why_settings_unreadable():
        raise ThroughlineError(fault)
    return {"file_restoration_tested": True, "saved_configuration_readable": True, "live_rollback_performed": False}


def restore(plane: Plane, workspaces: list[Workspace], *, skip_damaged: bool = False) -> Json | None:
    """Return the receipt, or None if OpenClaw has its memory already."""
    with plane.locked():
        plane.require_installed()
        if plane.journal.mode == "shadow" and slot.holder(plane.installation.config) != slot.PLUGIN:
            for shadow in plane.shadows.values():
                adoption.release(shadow)
            return None
        # An agent that came later still has its files, and is owed only its additions.
        newcomers = [workspace for workspace in workspaces if workspace.agent not in plane.shadows]
        return Restoration(plane, newcomers, skip_damaged=skip_damaged).run()


class Restoration:
    def __init__(self, plane: Plane, newcomers: list[Workspace] | None = None, *, skip_damaged: bool = False) -> None:
        self._plane, self._journal = plane, plane.journal
        self._newcomers, self._skip_damaged = [Shadow(workspace) for workspace in newcomers or ()], skip_damaged
        # Until the freeze has begun the live files are the truth, however they have changed.
        self._frozen = [shadow for shadow in plane.shadows.values() if shadow.is_frozen]

    def run(self) -> Json:
        plane, journal = self._plane, self._journal
        plane.openclaw.executable()
        if journal.steps.get("restore.baseline") != "done" or journal.mode != "restoring":
            journal.steps = {name: state for name, state in journal.steps.items() if name.startswith("activate.")}
            journal.outcome = journal.outcome if journal.mode == "restoring" else {"agents": {}}
            for shadow in self._frozen:
                self._stage(shadow)
        journal.mode = "restoring"
        plane.carry_out(
            "restore",
            {
                "evidence": partial(self._for_each, self._keep_divergent),
                "files": partial(self._for_each, self._put_back),
                "baseline": partial(self._for_each, self._prove),
                "additions": self._add,
                "settings": self._restore_settings,
                "restart": self._restart,
                "release": self._release,
                "receipt": self._bind_receipt,
            },
        )
        journal.mode, journal.steps = "shadow", {}
        journal.save()
        for shadow in plane.shadows.values():
            shadow.follow(plane.folder_of(shadow))
        return journal.outcome

    def _for_each(self, step: Callable[[Shadow, Json], None]) -> None:
        for shadow in self._frozen:
            if not shadow.snapshot.damaged:
                step(shadow, self._found(shadow))

    def _found(self, shadow: Shadow) -> Json:
        found: Json = self._journal.outcome["agents"].setdefault(shadow.agent, {"divergent": [], "skipped": []})
        return found

    def _stage(self, shadow: Shadow) -> None:
        if moved := self._plane.why_misplaced(shadow):
            raise ThroughlineError(moved)
        shadow.snapshot.mend()
        if not self._skip_damaged and not self._found(shadow)["skipped"]:
            shadow.snapshot.require_whole()
        self._found(shadow)["skipped"] = skipped = [path or shadow.snapshot.path for path in shadow.snapshot.faults()]
        thawing.rehearse(shadow.snapshot, shadow.workspace.file("control"), skipped)
        try:
            shadow.index()
        except ThroughlineError:  # the mirror is only an index of the snapshot, and must not stand in the way
            remove_mirror(shadow.workspace)

    def _keep_divergent(self, shadow: Shadow, found: Json) -> None:
        found["divergent"] = sorted({*found["divergent"], *freezing.keep_divergent(shadow)})
        self._journal.save()  # once they are cleared, nothing would name them again
        freezing.clear(shadow, only_divergent=True)
        freezing.make_room(shadow)

    def _put_back(self, shadow: Shadow, found: Json) -> None:
        written = thawing.write_out(shadow.snapshot, shadow.snapshot.folder, found["skipped"])
        fsync_all([*written, *set(map(os.path.dirname, written))])

    def _prove(self, shadow: Shadow, found: Json) -> None:
        snapshot = shadow.snapshot
        if wrong := thawing.differences(snapshot, snapshot.folder, found["skipped"]):
            raise ThroughlineError(
                f"{os.path.join(snapshot.folder, wrong[0])} is not what the snapshot holds: "
                "stop whatever writes there, and run `throughline control restore` again"
            )
        for path in set(thawing.changed_behind_links(snapshot)).difference(found["skipped"]):
            freezing.keep(shadow.workspace, path, snapshot.content(path))
            found["divergent"] = sorted({*found["divergent"], path})
        found |= {"baseline": snapshot.digest, "files": len(thawing.restorable(snapshot, found["skipped"]))}

    def _add(self) -> None:
        plane = self._plane
        for shadow in [*plane.shadows.values(), *self._newcomers] if self._frozen else ():
            found, since = self._found(shadow), self._journal.activated_at
            added = additions.export(shadow, plane.folder_of(shadow), plane.settings, since, found["skipped"])
            found |= added | {"additions": list(dict.fromkeys(found.get("additions", []) + added["additions"]))}

    def _restore_settings(self) -> None:
        plane = self._plane
        plane.reread_config()
        if "gateway" not in self._journal.outcome:  # the change may restart it, which must not be taken for stopped
            self._journal.outcome["gateway"] = gateway.provider(plane.openclaw)
            self._journal.save()
        changes = slot.to_restore(plane.installation.config, plane.plugin_folder, self._journal.saved)
        plane.installation = slot.apply(plane.openclaw, changes)
        self._journal.outcome["settings"] = digest_of(self._journal.saved)

    def _release(self) -> None:
        self._add()  # the slot was served until the restart
        for shadow in self._plane.shadows.values():
            adoption.release(shadow, self._found(shadow).get("additions", ()))
            if shadow.is_frozen and shadow.snapshot.damaged:
                freezing.keep_whole(shadow.workspace, shadow.snapshot.copies)  # the next sync would sweep them away
            shadow.mark_thawed()

    def _restart(self) -> None:
        openclaw = self._plane.openclaw
        outcome = self._journal.outcome
        switched = "activate.switch" in self._journal.steps or "activate.import" not in self._journal.steps
        if outcome["gateway"] == gateway.DOWN or (outcome["gateway"] == gateway.NATIVE and not switched):
            outcome["gateway"] = gateway.provider(openclaw)
        else:
            outcome["gateway"] = gateway.restart(openclaw, gateway.NATIVE)

    def _bind_receipt(self) -> None:
        """A file's name can be private, so the chain has only counts, and the receipt's digest."""
        receipt = self._journal.outcome
        if "digest" not in receipt:
            receipt |= {"activated_at": times.to_iso(self._journal.activated_at), "at": times.to_iso(times.now())}
            receipt["digest"] = digest_of(receipt)
            self._journal.save()
        for shadow in self._plane.shadows.values():
            if not any(shadow.chain.mentioning(receipt["digest"])):
                found = self._found(shadow)
                counts = {name: len(found[name]) for name in ("divergent", "skipped")}
                facts = {"baseline": found.get("baseline"), "ids": found.get("additions", []), **counts}
                shadow.chain.add("control.restored", receipt=receipt["digest"], gateway=receipt["gateway"], **facts)
