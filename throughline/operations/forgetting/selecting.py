"""Work out what a request to forget means: which memories, which subjects, and which recorded runs."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from throughline import access, addresses, session_keys
from throughline.config import Settings
from throughline.control.erasing import NativeCopies, folded, twins_of
from throughline.errors import UsageError
from throughline.model import A_STRANGER, Address, Memory
from throughline.pipeline.filing import subjects_of
from throughline.recall.readers import roster_of
from throughline.recorder import erasing
from throughline.recorder.archive import Archive
from throughline.store import Selection, Store
from throughline.words import encodable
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


class Found(NamedTuple):
    memories: list[Memory]
    subjects: set[str]  # barred as a whole, up to now
    runs: list[str]  # the ids of recorded runs
    caveat: str  # what the search could not reach


class Search:
    def __init__(self, workspace: Workspace, settings: Settings, store: Store, request: Request) -> None:
        self._workspace, self._settings, self._store, self._request = workspace, settings, store, request
        self._recordings = Archive(workspace)
        self._conditions = self._subjects()
        self._text = None if request.matching is None else folded(request.matching)
        self._prefixes = tuple(_typed(prefix).lower() for prefix in request.ids)
        vague = self._text == "" or any(len(prefix) < _SHORTEST_ID for prefix in self._prefixes)
        if vague or not (self._conditions or self._text or self._prefixes):
            raise UsageError(
                f"say what to forget: ids of {_SHORTEST_ID} or more characters, or one of the options in --help"
            )

    def run(self, native: NativeCopies) -> Found:
        conditions, text, prefixes = self._conditions, self._text, self._prefixes
        named, met = self._merged()
        in_evidence, mirrored = native.notes_in_evidence(), native.notes()
        found, promises, anonymous = {}, [], False
        for memory in chain(in_evidence, self._suspects(named | met), mirrored):
            anonymous = anonymous or memory.origin.said_to == A_STRANGER
            if (
                (not prefixes or memory.id.startswith(prefixes) or memory.id in named)
                and (not conditions or memory.id in met or _meets(memory, conditions))
                and (not text or text in folded(f"{memory.text} {memory.origin.job_name} {_labels(memory)}"))
            ):
                found[memory.id] = memory
            elif _line_of(memory):
                promises.append(memory)
        found |= self._other_halves(found, promises)
        found |= {memory.id: memory for memory in twins_of(found.values(), [*in_evidence, *mirrored])}
        whole = conditions[0] if len(conditions) == 1 and not text and not prefixes else set()
        return Found(list(found.values()), whole, self._runs(found), self._caveat(anonymous))

    def _merged(self) -> tuple[set[str], set[str]]:
        """Return the merged memories of which one occurrence is named, and those of which one meets the conditions.

        Such a memory is one text, so it goes whole.
        """
        named, met = set(), set()
        for of, occurrence in self._store.occurrences() if self._conditions or self._prefixes else ():
            if occurrence.id.startswith(self._prefixes):
                named.add(of)
            if self._conditions and _meets(occurrence, self._conditions):
                met.add(of)
        return named, met

    def _suspects(self, merged: set[str]) -> Iterable[Memory]:
        """Return at least those that meet the request, and every commitment. An id or a session spares a full scan."""
        store, request = self._store, self._request
        if request.person is not None or (not self._prefixes and request.session is None):
            return store.scan(_ALL)
        if self._prefixes:
            direct = map(store.starting_with, self._prefixes)
        else:
            direct = map(store.of_session, [subject.removeprefix("session:") for subject in self._conditions[0]])
        return chain(*direct, store.get(merged), store.scan(_ALL.with_any("type:commitment")))

    def _other_halves(self, found: dict[str, Memory], promises: list[Memory]) -> dict[str, Memory]:
        """A commitment repeats part of its line, so each goes with the other."""
        lines = {line.id: line for line in self._store.get(set(filter(None, map(_line_of, found.values()))))}
        gone = {*found, *lines}
        gone |= {occurrence.id for _, occurrence in self._store.occurrences(gone)}
        return lines | {promise.id: promise for promise in promises if _line_of(promise) in gone}

    def _runs(self, found: dict[str, Memory]) -> list[str]:
        text, person = self._text, self._request.person
        holds = (lambda said: text in folded(said)) if text else None
        person_ids = [address.id for address in _spellings(person)] if person else []
        times_said = chain(found.values(), (occurrence for _, occurrence in self._store.occurrences(found)))
        conditions = erasing.Conditions(self._prefixes, holds, self._conditions, person_ids)
        return erasing.runs_to_erase(self._recordings, conditions, times_said)

    def _caveat(self, anonymous: bool) -> str:
        if self._request.person and anonymous:
            return "OpenClaw did not record who wrote some turns of the main session: forget those with --matching"
        if self._text and self._workspace.manifest.get("captured_since"):
            return "history from before the first run was not searched: if you backfill it, forget this again"
        return ""

    def _subjects(self) -> list[set[str]]:
        """Return for each condition the subjects that meet it. A session comes first."""
        store, request, hasher = self._store, self._request, self._workspace.hasher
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
            conditions.append(self._person(request.person))
        return conditions

    def _person(self, person: str) -> set[str]:
        """Their turns anywhere, what went to them, their own chats, and the jobs and subagents that those started."""
        workspace, spellings = self._workspace, _spellings(person)
        roster = roster_of(workspace, self._settings)
        parties = access.same_person(map(workspace.hasher.party, spellings), roster)
        parties |= {f":{party.partition(':')[2]}" for party in parties}  # where a key or a call names no channel
        theirs = self._store.scan(_ALL.with_any(*(f"person:{party}" for party in parties)))
        chats = {memory.origin.conversation for memory in theirs if not memory.origin.main} - {""}
        tasks = [
            name
            for name, task in roster.tasks.items()
            if task.creator and not parties.isdisjoint((task.creator.sender, task.creator.place.party))
        ]
        return {
            *(f"person:{party}" for party in parties),
            *(f"conversation:{name}" for name in (*chats, *tasks)),
            *(f"job:{job}" for job in tasks),
        }


def _spellings(person: str) -> set[Address]:
    return {addresses.person(person, "the person"), addresses.recipient(person)}


def _typed(argument: str) -> str:
    """A store cannot be asked for what is not UTF-8."""
    return encodable(argument.strip())


def _meets(memory: Memory, conditions: list[set[str]]) -> bool:
    subjects = subjects_of(memory)
    return all(not subjects.isdisjoint(condition) for condition in conditions)


def _labels(memory: Memory) -> str:
    return " ".join(memory.facts.get("labels", ()))


def _line_of(memory: Memory) -> str:
    """Return the id of the line in which a promise was made, if it is one."""
    return str(memory.facts.get("line", ""))
