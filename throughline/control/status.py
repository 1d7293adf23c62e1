"""What the control plane and one agent's mirror hold, as far as that is known without reading the files."""

import os

from throughline import times
from throughline.control import freezing, mirror, native, slot
from throughline.control.journal import Journal
from throughline.control.plane import Plane
from throughline.control.shadow import Shadow
from throughline.model import Json


def of_plane(plane: Plane) -> Json:
    journal = plane.journal
    return {
        "mode": journal.mode,
        "provider": slot.holder(plane.installation.config),
        "unfinished": journal.unfinished,
        "steps": journal.steps if journal.unfinished else {},
        "activated_at": times.to_iso(journal.activated_at) if journal.is_taken_over else None,
        "receipt": journal.outcome if "digest" in journal.outcome else None,
        "agents": [of_shadow(shadow, journal) for shadow in plane.shadows.values()],
    }


def of_shadow(shadow: Shadow, journal: Journal) -> Json:
    snapshot, passages = shadow.snapshot, 0
    if os.path.exists(shadow.workspace.file(mirror.FILE)):
        with shadow.mirror() as mirrored:
            passages = mirrored.size()[0]
    copies = [copy for copy in snapshot.files.values() if copy.digest]
    return {
        "agent": shadow.agent,
        "mode": journal.mode,
        "folder": snapshot.folder,
        "workspace": shadow.workspace.path,
        "files": len(copies),
        "bytes": sum(copy.size for copy in copies),
        "passages": passages,
        "snapshot": snapshot.digest,
        "behind": [] if shadow.is_frozen else snapshot.stale(native.listing(snapshot.folder)),
        "unguarded": sorted(freezing.intruders(snapshot.folder)) if shadow.is_frozen and not journal.unfinished else [],
        "evidence": sum(1 for _ in freezing.evidence(shadow.workspace)),
        "audit_entries": shadow.chain.last().number,
    }
