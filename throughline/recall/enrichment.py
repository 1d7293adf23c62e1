"""Everything that is added to a prompt, within one budget. Every host's adapter calls this."""

from collections.abc import Collection
from typing import NamedTuple

from throughline.config import Settings, providers_of
from throughline.recall import context, guidance, hosts, routing
from throughline.recall.guidance import Passage
from throughline.recall.library import Library

_LONGEST_MESSAGE = 20_000


class Enrichment(NamedTuple):
    text: str  # empty if there is nothing to say
    ids: list[str]  # of the memories and passages in it


def enrich(
    library: Library,
    settings: Settings,
    message: str,
    host: str | None = None,
    session: str | None = None,
    *,
    project: str = ".",
    told: Collection[str] = (),
) -> Enrichment:
    """`told` holds the ids that the session still has in its history, and `project` is where the host works."""
    budget, providers, message = settings.context_budget, providers_of(settings), message[-_LONGEST_MESSAGE:]
    library.reranks, passages = False, []  # no turn waits for a reranker
    if library.sees_everything:  # a file has no audience, so it is the owner's alone
        passages = [one for one in _passages(library, settings, message, host, project) if one.id not in told]
    # Files are sure of half the budget, and each side may use what the other leaves.
    reserved = len(guidance.within(passages, budget // 2)[0])
    room = budget - reserved - bool(reserved)
    sections = context.gather(library, message, session, room, providers, told)
    memory = context.within(library, sections, room)
    files, ids = guidance.within(passages, budget - len(memory) - bool(memory))
    ids += [shown["id"] for listed in sections.values() for shown in listed]
    return Enrichment("\n".join(filter(None, (files, memory))), ids)


def _passages(library: Library, settings: Settings, message: str, host: str | None, project: str) -> list[Passage]:
    """Most important first."""
    providers = providers_of(settings)
    passages = routing.hint(settings.config_dir, message) if "routing" in providers else []
    if not (folder := hosts.folder_for(host, settings, library.workspace)):
        return passages
    found = guidance.skills(folder, message) if "skills" in providers else []
    found += guidance.tool_notes(folder, message) if "tools" in providers else []
    found += guidance.identity(folder) if "identity" in providers and context.opens_a_visit(library) else []
    if found:
        known = hosts.injected_by(host, library.workspace, project)
        passages += [passage for passage in found if not known.covers(passage)]
    return passages
