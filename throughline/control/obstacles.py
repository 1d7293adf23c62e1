"""What in an installation would make active mode lose something that native memory has."""

import os
from collections.abc import Iterator

from throughline.control import gateway, slot
from throughline.control.plane import Plane
from throughline.recall.readers import standing_of
from throughline.sources.loose import section


def in_config(plane: Plane) -> Iterator[str]:
    installation, folders = plane.installation, dict[str, str]()
    if (holder := slot.holder(installation.config)) not in (slot.NATIVE_PLUGIN, slot.PLUGIN, "none"):
        yield f"{holder} has the memory slot, and what it holds is not mirrored: go back to memory-core first"
    hooks = section(installation.config, "hooks", "internal")
    if hooks.get("enabled") and not slot.can_stop_session_hook(installation.config):
        yield (
            "every internal hook is on, so session-memory would copy people's chats into the frozen files: "
            "name the hooks that you use under hooks.internal.entries"
        )
    for agent, shadow in plane.shadows.items():
        standing = standing_of(plane.settings, installation, shadow.workspace, agent)
        if standing.main_is_shared:
            yield (
                f"others reach {agent} and direct chats share its main session, where even the owner recalls only "
                'their own turns: set session.dmScope to "per-channel-peer"'
            )
        elif standing.others_reach and not standing.owner_known:
            yield f"native memory is the owner's, and {agent} has none: run `throughline setup --owner CHANNEL:ID`"
        if (other := folders.setdefault(os.path.realpath(plane.folder_of(shadow)), agent)) != agent:
            yield f"{other} and {agent} share the files in {plane.folder_of(shadow)}: give each its own `workspace`"


def in_gateway(plane: Plane) -> Iterator[str]:
    """The gateway has an environment of its own, and the last word on where an agent's files are."""
    for agent, theirs in gateway.folders(plane.openclaw).items():
        ours = plane.folder_of(plane.shadows[agent]) if agent in plane.shadows else theirs
        if os.path.realpath(ours) != os.path.realpath(theirs):
            yield f"the gateway keeps the files of {agent} in {theirs}, not {ours}: set that agent's `workspace`"
