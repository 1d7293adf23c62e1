"""Erase memories from every byte of a workspace, so that no backfill brings them back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import NamedTuple

from throughline import access, addresses, session_keys, times
from throughline.audit import Chain
from throughline.config import Settings
from throughline.control.erasing import NativeCopies, folded, twins_of
from throughline.distill.labelled import looks_random
from throughline.distill.secrets import Masker, mask
from throughline.errors import Busy, UsageError
from throughline.files import locked
from throughline.model import A_STRANGER, Address, Memory
from throughline.pipeline import capture
from throughline.pipeline.consolidate import file_inbox, sole_writer
from throughline.pipeline.filing import subjects_of
from throughline.pipeline.inbox import Inbox
from throughline.pipeline.intake import toolkit_for
from throughline.pipeline.reports import AgentReport
from throughline.pipeline.roster import RosterFile
from throughline.policy import load_policy
from throughline.recall.readers import current_roster
from throughline.recorder import erasing
from throughline.recorder.archive import Archive
from throughline.sources.installation import Installation
from throughline.store import Selection, Store
from throughline.workspace import Workspace

_ALL = Selection(access.EVERYTHING)
_SHORTEST_ID = 6


class Request(NamedTuple):
    """A memory is forgotten if it meets every condition that is given."""

    ids: Sequence[str] = ()
    matching: str | None = None
    session: str | None = None
    conversation: str | None = None
    person: str | None = None


class Erasure(NamedTuple):
    memories: list[Memory]
    subjects: set[str]  # barred as a whole, up to now
    caveat: str = ""
    runs: Sequence[str] = ()  # the ids of recorded runs


class Forgetting:
    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        self._workspace, self._settings = workspace, settings
        workspace.check_key()
        self._native = NativeCopies(workspace)
        self._recordings = Archive(workspace)

    def find(self, request: Request) -> Erasure:
        with self._store() as store:
            return self._find(store, request)

    def forget(self, request: Request) -> Erasure:
        with self._native.locked(), self._store() as store:
            with store.transaction():  # from the search on, as other gateways may share the store
                erasure = self._find(store, request)
                erasing.erase(self._recordings, erasure.runs)  # first, while a second try would still find them
                ids = {memory.id for memory in erasure.memories}
                repeats = [occurrence.id for _, occurrence in store.occurrences(ids)]
                store.add_tombstones(dict.fromkeys([*ids, *repeats, *erasure.subjects], times.now()))
                store.remove(ids)
                Chain(self._workspace).add("memory.forgotten", ids=sorted(ids), subjects=len(erasure.subjects))
            in_files = self._native.erase(erasure.memories, store, request.matching)
            store.tidy(erase=True)
        caveats = (erasure.caveat, in_files, self.leftovers(erasure.memories))
        return erasure._replace(caveat="; ".join(filter(None, caveats)))

    def leftovers(self, erased: Sequence[Memory]) -> str:
        """Clear an editor's copies of a file store, and say where the erased text still is."""
        if self._workspace.manifest["store"] != "file":
            return ""
        from throughline.operations.leftovers import Leftovers

        return Leftovers(self._workspace, erased).clear()

    def scrub(self, *, apply: bool) -> Erasure:
        """Mask what the present secret rules find in what is stored. Return what changes, the memories masked."""
        finder = toolkit_for(self._settings.config_dir).secrets
        find, anywhere = finder.find_in_reply, Masker()
        with self._store() as store:
            with store.transaction():
                for memory in store.scan(_ALL):
                    anywhere.learn(list(filter(looks_random, find(memory.text))))
                masked = (
                    (old, _masked(old, lambda text: anywhere(mask(text, find(text))))) for old in store.scan(_ALL)
                )
                changed = {old.id: new for old, new in masked if new != old}
                runs = erasing.mask_again(self._recordings, finder, anywhere.secrets, apply=apply)
                if apply:
                    store.replace(changed)
                    Chain(self._workspace).add("memory.masked", ids=sorted(changed))
            if apply:
                store.tidy(erase=True)
        return Erasure(list(changed.values()), set(), runs=runs)

    @contextmanager
    def _store(self) -> Iterator[Store]:
        """Nothing is captured meanwhile, and the inbox is empty, so the store holds all the text there is."""
        workspace = self._workspace
        self._catch_up()
        with locked(workspace.file(capture.LOCK)), sole_writer(workspace, wait=True) as store:
            Inbox(workspace).sweep()
            file_inbox(workspace, store)
            yield store

    def _catch_up(self) -> None:
        """What a budget or the timer has not reached yet would otherwise arrive after the forgetting."""
        if installation := Installation.recorded_in(self._workspace):
            plan = capture.Plan(self._settings, self._workspace.manifest.get("captured_since", 0))
            report = AgentReport(self._workspace.agent)
            with suppress(Busy):  # then that run does it
                capture.AgentCapture(installation, self._workspace, plan, report, lambda _: None).run()

    def _find(self, store: Store, request: Request) -> Erasure:
        conditions = self._subjects(store, request)
        text = None if request.matching is None else folded(request.matching)
        prefixes = tuple(_typed(prefix).lower() for prefix in request.ids)
        if text == "" or any(len(prefix) < _SHORTEST_ID for prefix in prefixes) or not (conditions or text or prefixes):
            raise UsageError(
                f"say what to forget: ids of {_SHORTEST_ID} or more characters, or one of the options in --help"
            )
        # A merged memory is one text, so it goes whole if any time that it was said meets the conditions.
        named, met = set(), set()
        for of, occurrence in store.occurrences() if conditions or prefixes else ():
            if occurrence.id.startswith(prefixes):
                named.add(of)
            if conditions and _meets(occurrence, conditions):
                met.add(of)
        found, promises, anonymous = {}, [], False
        mirrored = self._native.notes()
        for memory in chain(_suspects(store, request, prefixes, conditions, named | met), mirrored):
            anonymous = anonymous or memory.origin.said_to == A_STRANGER
            if (
                (not prefixes or memory.id.startswith(prefixes) or memory.id in named)
                and (not conditions or memory.id in met or _meets(memory, conditions))
                and (not text or text in folded(f"{memory.text} {memory.origin.job_name} {_labels(memory)}"))
            ):
                found[memory.id] = memory
            elif memory.detail and "line" in memory.detail:
                promises.append(memory)
        # A commitment repeats part of its line, so each goes with the other.
        lines = {str(memory.detail["line"]) for memory in found.values() if memory.detail and "line" in memory.detail}
        found |= {memory.id: memory for memory in store.get(lines)}
        gone = {*found, *(occurrence.id for _, occurrence in store.occurrences(found))}
        found |= {memory.id: memory for memory in promises if (memory.detail or {})["line"] in gone}
        found |= {memory.id: memory for memory in twins_of(found.values(), mirrored)}
        whole = conditions[0] if len(conditions) == 1 and not text and not prefixes else set()
        caveat = ""
        if request.person and anonymous:
            caveat = "OpenClaw did not record who wrote some turns of the main session: forget those with --matching"
        elif text and self._workspace.manifest.get("captured_since"):
            caveat = "history from before the first run was not searched: if you backfill it, forget this again"
        holds = (lambda said: text in folded(said)) if text else None
        person_ids = [address.id for address in _spellings(request.person)] if request.person else []
        times_said = chain(found.values(), (occurrence for _, occurrence in store.occurrences(found)))
        of_runs = erasing.Conditions(prefixes, holds, conditions, person_ids)
        return Erasure(
            list(found.values()), whole, caveat, erasing.runs_to_erase(self._recordings, of_runs, times_said)
        )

    def _subjects(self, store: Store, request: Request) -> list[set[str]]:
        hasher = self._workspace.hasher
        conditions = []
        if request.session is not None:
            wanted, sessions = _typed(request.session), set()
            if len(wanted) >= _SHORTEST_ID:
                recorded = (header["session"] or "" for header in self._recordings.headers(lambda _: None))
                sessions = store.sessions_starting_with(wanted) | {one for one in recorded if one.startswith(wanted)}
            conditions.append({f"session:{session}" for session in (wanted, *(sessions if len(sessions) == 1 else ()))})
        if request.conversation is not None:
            if session_keys.split(request.conversation)[0] not in ("", self._workspace.agent):
                raise UsageError(
                    f"{request.conversation} is another agent's conversation: name its memory with --agent-id"
                )
            place = session_keys.place_of(request.conversation, "main", hasher)
            conditions.append({f"conversation:{place.conversation}", *([f"job:{place.job}"] if place.job else [])})
        if request.person is not None:
            conditions.append(self._person(store, request.person))
        return conditions

    def _person(self, store: Store, person: str) -> set[str]:
        """Their turns anywhere, what went to them, their own chats, and the jobs and subagents that those started."""
        workspace, spellings = self._workspace, _spellings(person)
        roster = current_roster(workspace, RosterFile(workspace), load_policy(self._settings.config_dir))
        parties = access.same_person(map(workspace.hasher.party, spellings), roster)
        parties |= {f":{party.partition(':')[2]}" for party in parties}  # where a key or a call names no channel
        chats = {
            origin.conversation
            for origin in {
                memory.origin for memory in store.scan(_ALL.with_any(*(f"person:{party}" for party in parties)))
            }
            if origin.conversation and not origin.main
        }
        tasks = [
            name
            for name, task in roster.tasks.items()
            if task.creator and not parties.isdisjoint((task.creator.sender, task.creator.place.party))
        ]
        return {
            *(f"person:{party}" for party in parties),
            *(f"conversation:{c}" for c in (*chats, *tasks)),
            *(f"job:{job}" for job in tasks),
        }


def _spellings(person: str) -> set[Address]:
    return {addresses.person(person, "the person"), addresses.recipient(person)}


def _suspects(
    store: Store, request: Request, prefixes: Sequence[str], conditions: list[set[str]], merged: set[str]
) -> Iterable[Memory]:
    """Return at least those that meet the request, and every commitment. An id or a session spares reading the rest."""
    if request.person is not None or (not prefixes and request.session is None):
        return store.scan(_ALL)
    if prefixes:
        direct = map(store.starting_with, prefixes)
    else:
        direct = map(store.of_session, [subject.removeprefix("session:") for subject in conditions[0]])
    return chain(*direct, store.get(merged), store.scan(_ALL.with_any("type:commitment")))


def _typed(argument: str) -> str:
    """A store cannot be asked for what is not UTF-8."""
    return argument.strip().encode(errors="replace").decode()


def _meets(memory: Memory, conditions: list[set[str]]) -> bool:
    subjects = subjects_of(memory)
    return all(not subjects.isdisjoint(condition) for condition in conditions)


def _labels(memory: Memory) -> str:
    return " ".join((memory.detail or {}).get("labels", ()))


def _masked(memory: Memory, hide: Callable[[str], str]) -> Memory:
    detail = memory.detail
    if detail and "identifiers" in detail:
        detail = detail | {"identifiers": {name: hide(value) for name, value in detail["identifiers"].items()}}
    if detail and "labels" in detail:  # they are stored in lower case, and may repeat a secret of the text
        masked = hide(memory.text).casefold()
        labels = [label for label in detail["labels"] if label in masked or label not in memory.text.casefold()]
        detail = detail | {"labels": list(map(hide, labels))}
    origin = memory.origin._replace(job_name=hide(memory.origin.job_name))
    return memory._replace(text=hide(memory.text), origin=origin, detail=detail)
