"""Tell the owner's own notes from those that the owner can merely see."""

from collections.abc import Callable
from functools import cache

from throughline import access
from throughline.config import Settings
from throughline.model import Memory, Origin, Place, Reader
from throughline.recall.readers import roster_of
from throughline.workspace import Workspace


def owners_own(workspace: Workspace, settings: Settings) -> Callable[[Memory], bool]:
    """A note is the owner's if whoever stored it sees everything."""
    roster = roster_of(workspace, settings)

    @cache
    def sees_everything(origin: Origin) -> bool:
        party = origin.sender or origin.said_to.partition(" ")[0]
        if origin.kind == "chat" and party:
            place = Place(party=party, group=origin.group and not origin.sender)
        else:
            place = Place(origin.conversation, origin.kind, main=origin.main, job=origin.job)
        return not origin.conversation or not access.view_for(Reader(place), roster).each_of

    return lambda memory: sees_everything(memory.origin)
