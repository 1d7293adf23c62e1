"""Export a workspace as JSON Lines, and import that whole: audiences, repeats and tombstones too."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from hashlib import sha256
from itertools import chain, islice, pairwise

import orjson

from throughline import times
from throughline.access import EVERYTHING
from throughline.audit import Chain
from throughline.config import Settings
from throughline.errors import UsageError
from throughline.files import locked, read_bytes, write_whole
from throughline.model import KINDS, MEMORY_TYPES, Json, Memory
from throughline.pipeline import capture
from throughline.pipeline.consolidate import sole_writer
from throughline.pipeline.filing import Filing
from throughline.recall.showing import to_json
from throughline.sources.installation import agent_id
from throughline.store import Selection, Store, open_store
from throughline.workspace import KEY, Workspace, check_of, shared_key

FORMAT = 1
_FACTS = ("state_dir", "config", "timezone", "expired_before")
_BATCH = 5000


def export(workspace: Workspace) -> Iterator[Json]:
    """Each line is a memory as recall shows it, with a `record` for import. Tombstones follow the memories."""
    workspace.check_key()
    roster = orjson.loads(read_bytes(workspace.roster_path)) if os.path.exists(workspace.roster_path) else None
    facts = {name: workspace.manifest[name] for name in _FACTS if name in workspace.manifest}
    header: Json = {"workspace": {"facts": facts, "roster": roster}}
    with closing(open_store(workspace)) as store:
        lines = chain(_memories(workspace, store), _tombstones(workspace, store), [None])
        for number, (entry, following) in enumerate(pairwise(lines), 1):
            line, record = entry or ({}, {})
            footer = {} if following else {"lines": number}  # so that a cut file is told from a whole one
            yield line | {
                "record": {"format": FORMAT, "key": workspace.manifest["key_check"], **record, **header, **footer}
            }
            header = {}


def _memories(workspace: Workspace, store: Store) -> Iterator[tuple[Json, Json]]:
    memories = store.scan(Selection(EVERYTHING))
    while batch := list(islice(memories, _BATCH)):
        repeats: dict[str, list[Memory]] = {}
        for of, occurrence in store.occurrences([memory.id for memory in batch]):
            repeats.setdefault(of, []).append(occurrence)
        for memory in batch:
            record = {"memory": memory._replace(text=""), "occurrences": repeats.get(memory.id, [])}
            yield to_json(memory, workspace.agent, whole=True), record


def _tombstones(workspace: Workspace, store: Store) -> Iterator[tuple[Json, Json]]:
    for name, at in store.tombstones().items():
        line = {"id": name, "type": "tombstone", "kind": None, "text": "", "at": times.to_iso(at), "session": None}
        yield line | {"agent": workspace.agent}, {"forgotten_at": at}


def import_lines(
    lines: Iterable[bytes], settings: Settings, path: str | None, agent: str | None, key_file: str | None
) -> tuple[Workspace, int]:
    """Return the workspace and the number of new memories. A faulty file imports nothing."""
    whole = sha256()

    def digested(line: bytes) -> bytes:
        whole.update(line)
        return line

    entries = _entries(map(digested, lines))
    if (first := next(entries, None)) is None:
        raise UsageError("the file is empty: give what `throughline export` wrote")
    workspace = _target(settings, path, agent, first[1], key_file)
    with locked(workspace.file(capture.LOCK)), sole_writer(workspace, wait=True) as store:
        with store.transaction():
            before = store.size()[0]
            erased = _load(workspace, store, chain([first], entries))
            added = store.size()[0] - before + erased
            Chain(workspace).add("memory.imported", added=added, erased=erased, content=whole.hexdigest())
        if erased:
            store.tidy(erase=True)
        shared = first[1]["record"].get("workspace") or {}
        facts = {name: value for name, value in shared.get("facts", {}).items() if name in _FACTS}
        workspace.record(
            **{name: value for name, value in facts.items() if name not in workspace.manifest}, drained=True
        )
        if shared.get("roster") and not os.path.exists(workspace.roster_path):
            write_whole(workspace.roster_path, orjson.dumps(shared["roster"]))
    return workspace, added


def _entries(lines: Iterable[bytes]) -> Iterator[tuple[int, Json]]:
    read, stated = 0, None
    for number, line in enumerate(lines, 1):
        try:
            if not (text := line.decode("utf-8-sig").strip()):
                continue
            entry = orjson.loads(text)
            newer = entry["record"]["format"] > FORMAT
            if "agent" not in entry or "key" not in entry["record"]:
                raise _faulty(number)
        except (ValueError, KeyError, TypeError):
            raise _faulty(number) from None
        if newer:
            raise UsageError(f"line {number} was exported by a newer Throughline: upgrade to import it")
        read, stated = read + 1, entry["record"].get("lines")
        yield number, entry
    if read and read != stated:
        raise UsageError(
            "lines are missing from the export, and its tombstones may be: nothing was imported; export again"
        )


def _target(settings: Settings, path: str | None, agent: str | None, first: Json, key_file: str | None) -> Workspace:
    exported = agent_id(str(first["agent"]))
    if agent and agent_id(agent) != exported:
        raise UsageError(f"the export is of agent {exported}, not {agent}: leave out --agent-id")
    workspace = Workspace(path or os.path.join(settings.home, exported), settings)
    own = workspace.file(KEY)
    source = own if os.path.exists(own) else key_file
    key = read_bytes(source) if source else shared_key(settings)
    if not (source or key):
        raise UsageError(f"a new workspace needs the key that the export was made under: give its {KEY} with --key")
    if check_of(key) != first["record"]["key"]:
        raise UsageError(
            "the export was made under another hashing key, so its audiences would match nobody: "
            f"import into a new folder, with --key naming the {KEY} of the exported workspace"
        )
    workspace.create(exported, settings.store, key)
    return workspace


def _load(workspace: Workspace, store: Store, entries: Iterator[tuple[int, Json]]) -> int:
    """Return how many memories the imported tombstones have removed."""
    filing, erased = Filing(store, 0), 0
    while batch := list(islice(entries, _BATCH)):
        memories: dict[str, tuple[Memory, list[Memory]]] = {}
        tombstones: dict[str, int] = {}
        for number, entry in batch:
            record = entry["record"]
            if (entry["agent"], record["key"]) != (workspace.agent, workspace.manifest["key_check"]):
                raise UsageError(
                    f"line {number} is from another workspace than the first: import each export by itself"
                )
            try:
                if entry["type"] == "tombstone":
                    tombstones[str(entry["id"])] = int(record["forgotten_at"])
                else:
                    memory = _checked(Memory.from_row(record["memory"])._replace(text=entry["text"]))
                    memories[memory.id] = (memory, [_checked(Memory.from_row(row)) for row in record["occurrences"]])
            except (ValueError, KeyError, TypeError, IndexError):
                raise _faulty(number) from None
        filing.file([memory for memory, _ in memories.values()])
        for stored in store.get([memory_id for memory_id, (_, repeats) in memories.items() if repeats]):
            repeats = memories[stored.id][1]
            # They may have been captured here too, and not merged yet.
            store.remove([repeat.id for repeat in repeats if repeat.id != stored.id])
            store.add_occurrences(stored.id, repeats)
        store.add_tombstones(tombstones)
        erased += len(store.get(tombstones))
        store.remove(tombstones)
    return erased


def _checked(memory: Memory) -> Memory:
    texts = (
        memory.id,
        memory.text,
        memory.delivered_to,
        *(field for field in memory.origin if type(field) is not bool),
    )
    typed = all(type(text) is str for text in texts) and type(memory.detail) in (dict, type(None))
    timed = all(type(at) is int and 0 <= at < times.LATEST for at in (memory.at, memory.turn))
    if not (typed and timed and memory.type in MEMORY_TYPES and memory.origin.kind in KINDS):
        raise ValueError(memory.id)
    return memory


def _faulty(number: int) -> UsageError:
    return UsageError(f"line {number} is not as `throughline export` writes it, so nothing was imported: export again")
