"""All the transcripts of one agent, wherever its release of OpenClaw keeps them."""

from __future__ import annotations

import marshal
import os
from contextlib import closing
from typing import TYPE_CHECKING

from xxhash import xxh3_128_hexdigest

from throughline.errors import SourceError
from throughline.sources.database_files import settled_stamp_of
from throughline.sources.installation import Installation
from throughline.sources.jsonl import SessionFolder
from throughline.sources.transcript import Transcript

if TYPE_CHECKING:
    from throughline.sources.database import AgentDatabase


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
        # Version 2 writes equal values as equal bytes, and takes a file name that is not UTF-8.
        return xxh3_128_hexdigest(marshal.dumps((stamps, [folder.survey.files for folder in self._folders]), 2))

    def transcripts(self) -> tuple[list[Transcript], list[str]]:
        """Return what can be listed, and a message for each store that cannot."""
        found: dict[str, Transcript] = {one.name: one for folder in self._folders for one in folder.transcripts()}
        problems = list(self._problems)
        if self._database_paths and not self._databases:
            from throughline.sources.database import AgentDatabase

            self._databases = [AgentDatabase(path, self._folders[-1].path) for path in self._database_paths]
        for database in self._databases:
            try:
                found.update((transcript.name, transcript) for transcript in database.transcripts())
                # The database's copy of an archive also knows the session's key and its chats.
                found.update((archive.name, archive) for archive in database.archives())
            except SourceError as error:
                problems.append(str(error))
        return list(found.values()), problems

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
        return len(source.transcripts()[0])
