"""Find the recordings that `forget` must take along. A recording goes whole, and in doubt it goes."""

import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import orjson
from ahocorasick_rs import AhoCorasick

from throughline.distill.secrets import SecretFinder
from throughline.files import write_whole
from throughline.model import Json, Memory
from throughline.recorder.archive import Archive, UnreadableRun, encode, id_in
from throughline.recorder.masking import RunMasker, texts_in, unescaped

_SHORTEST_QUOTE, _LONGEST_QUOTE = 12, 80  # letters of a memory that are looked for
_REMEMBERED_TEXTS = 20_000  # a system prompt and a history recur from run to run


class Conditions(NamedTuple):
    """A run must meet all that are given."""

    ids: tuple[str, ...] = ()
    holds: Callable[[str], bool] | None = None  # of one of its texts
    subjects: Sequence[set[str]] = ()
    person_ids: Collection[str] = ()  # naming one of these is as good as having that person for a subject


def runs_to_erase(archive: Archive, conditions: Conditions, erased: Iterable[Memory]) -> list[str]:
    """Return the ids of the runs that meet the conditions or hold an erased memory, and of their replays."""
    if not (names := archive.names()):
        return []
    search = _Search(conditions, list(erased))
    found: dict[str, None] = {}
    for name in reversed(names):  # oldest first, as a run is in the history of those after it
        try:
            with suppress(FileNotFoundError):
                run = archive.load(name)
                if search.takes(run) or run.get("replay_of") in found:
                    found[id_in(name)] = None
        except UnreadableRun:
            found[id_in(name)] = None
    return list(found)


def erase(archive: Archive, ids: Collection[str]) -> None:
    if os.path.isdir(archive.path):
        with archive.changing():
            archive.sweep()
            wanted = set(ids)
            for name in archive.names():
                if id_in(name) in wanted:
                    os.remove(archive.file(name))


def mask_again(archive: Archive, finder: SecretFinder, known: Collection[str], *, apply: bool) -> list[str]:
    """Return the runs in which the present rules, or the secrets `known` from elsewhere, find something to mask."""
    changed = []
    for name in archive.names():
        masker = RunMasker(finder)
        masker.learn(list(known))
        with archive.changing(), suppress(FileNotFoundError):
            try:
                run = archive.load(name)
            except UnreadableRun:
                changed.append(id_in(name))
                if apply:
                    os.remove(archive.file(name))
                continue
            if (masked := masker(run)) != run:
                changed.append(id_in(name))
                if apply:
                    write_whole(archive.file(name), encode(masked))
    return changed


class _Search:
    def __init__(self, conditions: Conditions, erased: Sequence[Memory]) -> None:
        self._conditions = conditions
        self._sessions_meeting: list[set[str]] = [set() for _ in conditions.subjects]
        self._said_at: dict[str, int] = {}
        for memory in erased:
            if session := memory.origin.session:
                self._said_at[session] = min(memory.at, self._said_at.get(session, memory.at))
        letters = {memory.text: _letters(memory.text)[:_LONGEST_QUOTE] for memory in erased if memory.text}
        long = [found for found in letters.values() if len(found) >= _SHORTEST_QUOTE]
        # A short text is everywhere by chance, so it counts only as recall quotes it, or as a note's argument.
        brief = [text for text, found in letters.items() if len(found) < _SHORTEST_QUOTE]
        short = [form for text in brief for form in (orjson.dumps(text).decode(), f"text: {text}")]
        self._long, self._short = (AhoCorasick(needles) if needles else None for needles in (long, short))
        named = "|".join(re.escape(one) for one in conditions.person_ids if one)
        self._person = re.compile(rf"(?i)(?<![^\W_])(?:{named})(?![^\W_])") if named else None
        self._look_at = lru_cache(_REMEMBERED_TEXTS)(self._findings)

    def takes(self, run: Json) -> bool:
        found = {finding for text, _ in texts_in(run) for finding in self._look_at(text)}
        conditions, session = self._conditions, run["session"] or run["id"]
        for subjects, sessions in zip(conditions.subjects, self._sessions_meeting, strict=True):
            of_person = "person" in found and any(subject.startswith("person:") for subject in subjects)
            if of_person or not subjects.isdisjoint(run["subjects"]):
                sessions.add(session)
        meets = (
            (not conditions.ids or run["id"].startswith(conditions.ids))
            and (not conditions.holds or "text" in found)
            and all(session in sessions for sessions in self._sessions_meeting)
        )
        last_heard = max([run["at"], *(at for _, at in run["hooks"])])
        said_there = session in self._said_at and not run.get("replay_of") and last_heard >= self._said_at[session]
        return meets or said_there or "memory" in found

    def _findings(self, text: str) -> tuple[str, ...]:
        plain, holds = unescaped(text), self._conditions.holds
        tests = {
            "text": holds and any(map(holds, {text, plain})),
            "person": self._person and self._person.search(plain),
            "memory": (self._long and self._long.find_matches_as_indexes(_letters(text)))
            or (self._short and self._short.find_matches_as_indexes(text)),
        }
        return tuple(name for name, passed in tests.items() if passed)


def _letters(text: str) -> str:
    """What is left of a text under any markup or quoting."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", unescaped(text)).casefold())
