"""What each host puts into a prompt by itself, and so need not be told again."""

import os
import re
from typing import NamedTuple

from throughline.config import Settings, absolute, claude_code_dir
from throughline.recall.guidance import IDENTITY_FILES, TOOLS_FILE, Passage, read_text, skills_in
from throughline.workspace import Workspace

HOSTS = ("openclaw", "claude-code")
_INSTRUCTIONS = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md")
_IMPORT_DEPTH = 4


class Injected(NamedTuple):
    """Passages are compared by their text, which finds a link, a copy and an import alike."""

    text: str = ""
    skills: frozenset[str] = frozenset()

    def covers(self, passage: Passage) -> bool:
        return passage.skill in self.skills or " ".join(passage.text.split()) in self.text


def folder_for(host: str | None, settings: Settings, workspace: Workspace) -> str | None:
    """Return the folder of the agent's files, unless the host is known to inject all that it holds."""
    if settings.context_dir:
        return absolute(settings.context_dir.replace("{agent}", workspace.agent))
    return None if host == "openclaw" else _openclaw_folder(workspace)


def injected_by(host: str | None, workspace: Workspace, project: str) -> Injected:
    if host == "claude-code":
        return _by_claude_code(absolute(project))
    if host == "openclaw" and (folder := _openclaw_folder(workspace)):
        texts = [read_text(os.path.join(folder, name)) for name in (*IDENTITY_FILES, TOOLS_FILE, "AGENTS.md")]
        return _injected(texts, [folder, workspace.manifest["state_dir"]])
    return Injected()


def _by_claude_code(project: str) -> Injected:
    folders = [project]
    while (parent := os.path.dirname(folders[-1])) != folders[-1]:
        folders.append(parent)
    paths = [path for folder in folders for name in _INSTRUCTIONS if os.path.isfile(path := os.path.join(folder, name))]
    own = os.path.join(claude_code_dir(), "CLAUDE.md")
    if not set(paths) - {own}:  # it stands in for a project's CLAUDE.md
        paths += [os.path.join(folder, "AGENTS.md") for folder in folders]
    paths.append(own)
    texts: dict[str, str] = {}
    for _ in range(_IMPORT_DEPTH + 1):
        read = {path: read_text(path) for path in paths if path not in texts}
        texts |= read
        paths = [
            os.path.normpath(os.path.join(os.path.dirname(path), os.path.expanduser(imported)))
            for path, text in read.items()
            for imported in re.findall(r"(?<!\S)@([^\s\0]+)", text)
        ]
    return _injected([*texts.values()], [claude_code_dir(), *(os.path.join(folder, ".claude") for folder in folders)])


def _injected(texts: list[str], folders: list[str]) -> Injected:
    names = frozenset(name for folder in folders for name, _, _ in skills_in(os.path.join(folder, "skills")))
    return Injected(" ".join(" ".join(texts).split()), names)


def _openclaw_folder(workspace: Workspace) -> str | None:
    from throughline.sources.installation import Installation

    installation = Installation.recorded_in(workspace)
    return installation.workspace_of(workspace.agent) if installation else None
