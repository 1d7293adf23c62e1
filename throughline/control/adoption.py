"""Put the mirror's notes into the agent's own store while Throughline has the slot, and take them out afterwards."""

from collections.abc import Collection

from throughline.access import EVERYTHING
from throughline.control.mirror import NATIVE, is_mirrored
from throughline.control.shadow import Shadow
from throughline.model import Memory
from throughline.store import Selection, Store

_NOTES = Selection(EVERYTHING).with_any("type:note")


def adopted(store: Store) -> dict[str, Memory]:
    return {note.id: note for note in store.scan(_NOTES.with_any(f"label:{NATIVE}")) if is_mirrored(note)}


def due(shadow: Shadow, store: Store) -> dict[str, Memory]:
    with shadow.mirror() as mirror:
        notes = {note.id: note for note in mirror.notes()}
    forgotten = store.retired(notes)
    return {name: note for name, note in notes.items() if name not in forgotten}


def adopt(shadow: Shadow) -> None:
    with shadow.store() as store, store.transaction():
        wanted, present = due(shadow, store), adopted(store)
        store.remove(present.keys() - wanted.keys())
        if new := [note for name, note in wanted.items() if name not in present]:
            store.add(new)
            shadow.chain.add("native.adopted", snapshot=shadow.snapshot.digest, ids=[note.id for note in new])


def release(shadow: Shadow, exported: Collection[str] = ()) -> None:
    """From now on MEMORY.md decides whether what was exported to it still stands."""
    with shadow.store() as store, store.transaction():
        store.remove(adopted(store))
        store.replace({one.id: one._replace(detail=one.facts | {"exported": True}) for one in store.get(exported)})
