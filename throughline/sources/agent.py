"""All the transcripts of one agent, wherever its release of OpenClaw keeps them."""

from __future__ import annotations

import os
from collections.abc import Collection
from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple

from throughline.errors import SourceError
from throughline.model import Json
from throughline.sources.database_files import settled_stamp_of
from throughline.sources.installation import Installation
from throughline.sources.jsonl import SessionFolder
from throughline.sources.transcript import Transcript, digest_of

if TYPE_CHECKING:
    from throughline.sources.database import AgentDatabase


class Found(NamedTuple):
    transcripts: list[Transcript]
    problems: list[str]  # one for each store or file that cannot be listed
    bookmarks: Json
    complete: bool  # nothing was left out for being unchanged


class AgentSource:
    def __init__(self, installation: Installation, agent: str) -> None:
        indexes, databases = installation.storage(agent)
        self._folders = [SessionFolder(index) for index in indexes]
        self._database_paths = list(filter(os.path.exists, databases))
        self._databases: list[AgentDatabase] = []
        hidden = map(os.path.dirname, filter(_out_of_reach, databases))
        self._problems = [f"cannot look into {folder}: run as OpenClaw's user" for folder in hidden]
        self._problems += [problem for folder in self._folders for problem in folder.survey.problems]

    def fingerprint(self) -> str:
        """While this stays the same, so do the transcripts. It is empty where that is unsure. Ask for it first."""
        stamps = list(map(settled_stamp_of, self._database_paths))
        if self._problems or None in stamps:
            return ""
        return digest_of((stamps, [folder.survey.files for folder in self._folders]))

    def transcripts(self, bookmarks: Json | None = None, also: Collection[str] = ()) -> Found:
        """Given an earlier listing's bookmarks, leave out most of what is unchanged and not named in `also`."""
        marks, problems = bookmarks or {}, list(self._problems)
        parts = {one.index_path: one.transcripts(marks.get(one.index_path), also) for one in self._folders}
        if self._database_paths and not self._databases:
            from throughline.sources.database import AgentDatabase

            self._databases = [AgentDatabase(path, self._folders[-1].path) for path in self._database_paths]
        for database in self._databases:
            # The database's copy of an archive comes last and wins: it also knows the session's key and its chats.
            wanted = [*also, *(one.name for part in parts.values() for one in part.transcripts)] if marks else []
            try:
                parts[database.path] = database.live_sessions(marks.get(database.path), also)
                for table in database.archive_tables:
                    key = f"{database.path} {table}"
                    parts[key] = database.archives(table, marks.get(key), wanted)
            except SourceError as error:
                problems.append(str(error))
        by_name = {one.name: one for part in parts.values() for one in part.transcripts}
        marked = {path: part.bookmark for path, part in parts.items() if part.bookmark}
        return Found(list(by_name.values()), problems, marked, all(part.complete for part in parts.values()))

    def close(self) -> None:
        for database in self._databases:
            database.close()


def _out_of_reach(path: str) -> bool:
    try:
        os.stat(path)
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def count_transcripts(installation: Installation, agent: str) -> int:
    with closing(AgentSource(installation, agent)) as source:
        return len(source.transcripts().transcripts)
