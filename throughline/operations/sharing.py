"""Choose the memories that may go into files which anyone with the repository can read."""

from collections.abc import Sequence
from contextlib import closing

from throughline import access
from throughline.config import Settings
from throughline.model import Memory, View
from throughline.recall.notes import clean_labels
from throughline.recall.readers import roster_of
from throughline.store import Selection, open_store
from throughline.workspace import Workspace

SHARED = "shared"


def shared_memories(settings: Settings, workspace: Workspace, labels: Sequence[str], limit: int) -> list[Memory]:
    """Return what the policy shares with everyone, and the operator's notes labelled `shared` or one of `labels`.

    Notes take the room first, then the newest. Each text comes once, and the result is oldest first.
    """
    roster = roster_of(workspace, settings)
    tagged = frozenset(access.shared_label("label", label) for label in clean_labels([SHARED, *labels]))
    public = tagged.union(*(shared for party, shared in roster.shares if party == access.EVERYONE))
    selection = Selection(View(each_of=(public,))).with_any("type:line", "type:note")
    with closing(open_store(workspace)) as store:
        found = [memory for memory in store.scan(selection) if not memory.web]
    newest = {memory.text: memory for memory in sorted(found, key=lambda memory: memory.at)}
    chosen = sorted(newest.values(), key=lambda memory: (memory.type != "note", -memory.at))[:limit]
    return sorted(chosen, key=lambda memory: (memory.at, memory.text))
