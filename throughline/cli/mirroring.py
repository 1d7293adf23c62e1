"""memory status, sync, search and trace."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import click

from throughline.cli import options
from throughline.cli.output import report, say, say_json, say_memory, warn
from throughline.cli.reading import opened, show
from throughline.config import load_settings
from throughline.control import plane, status
from throughline.control.shadow import Shadow
from throughline.control.snapshot import Changes
from throughline.control.tracing import Tracer
from throughline.errors import ThroughlineError
from throughline.model import Json
from throughline.operations.workspaces import existing_workspaces
from throughline.recall.library import Library
from throughline.recall.showing import citation

_PLACES = {
    "text": "in its text",
    "heading": "in its heading",
    "neighbour": "in a neighbouring line",
    "thread": "elsewhere in its session or file",
    "nowhere": "not near it",
}


def _limit(default: int) -> options.Decorator:
    text = f"At most N.  [default: {default}]"
    return click.option("--limit", type=click.IntRange(1, 10_000), metavar="N", default=default, help=text)


@click.group()
def memory() -> None:
    """Look into the mirror of OpenClaw's native memory."""


@memory.command("status")
@options.memory
@options.as_json
def status_(as_json: bool, **given: Any) -> None:
    """Show what each agent's mirror holds, and whether it is behind."""
    found = [status.of_shadow(shadow, shadow.journal()) for shadow in _shadows(**given)]
    report(found, as_json, shadow_lines(found))


@memory.command()
@options.memory
@options.quiet
@options.as_json
def sync(quiet: bool, as_json: bool, **given: Any) -> None:
    """Follow edits and deletions. Once the files are frozen, keep what was written in their place."""
    results, failed = [], False
    for shadow in _shadows(**given):
        try:
            changes, written = plane.sync(shadow)
        except ThroughlineError as error:
            changes, written = Changes(problems=(str(error),)), []
        failed |= tell_changes(shadow.agent, changes)
        results.append({"agent": shadow.agent, **changes._asdict(), "unguarded": written})
        if not (quiet or as_json):
            counts = f"{changes.added} added, {changes.changed} changed, {changes.removed} removed"
            kept = f"; written past the guard, and kept: {', '.join(written)}" if written else ""
            say(f"[{shadow.agent}] {counts}{kept}")
    if as_json:
        say_json(results)
    click.get_current_context().exit(failed)


@memory.command()
@click.argument("query", nargs=-1, required=True)
@options.reader
@_limit(10)
@options.as_json
def search(query: tuple[str, ...], limit: int, as_json: bool, **who: Any) -> None:
    """Search the mirror and the store together, as the agent will once Throughline is active."""
    with closing(Tracer(library := _synced(who))) as tracer:
        show(library, tracer.search(" ".join(query), limit), as_json)


@memory.command()
@click.argument("query", metavar="QUERY|ID", nargs=-1, required=True)
@options.reader
@_limit(3)
@options.as_json
def trace(query: tuple[str, ...], limit: int, as_json: bool, **who: Any) -> None:
    """Show where each hit came from, why it ranks there, and its audit entries."""
    with closing(Tracer(library := _synced(who))) as tracer:
        hits = tracer.trace(" ".join(query), limit)
    if as_json or not hits:
        show(library, hits, as_json)
        return
    for hit in hits:
        say_memory(hit, library.zone, library.agent)
        _say_trace(hit)


def tell_changes(agent: str, changes: Changes) -> bool:
    """Return whether anything failed."""
    for line in (*changes.warnings, *(f"error: {problem}" for problem in changes.problems)):
        warn(f"[{agent}] {line}")
    return bool(changes.problems)


def shadow_lines(statuses: list[Json]) -> Iterator[str]:
    for found in statuses:
        yield f"[{found['agent']}] {found['files']:,} files, {found['passages']:,} passages from {found['folder']}"
        yield f"  snapshot {found['snapshot']}; {found['audit_entries']:,} audit entries"
        if found["behind"]:
            yield f"  behind on {len(found['behind']):,} files: run `throughline memory sync`"
        if found["unguarded"]:
            yield f"  written past the guard: {', '.join(found['unguarded'])}"
        if found["evidence"]:
            yield f"  {found['evidence']:,} files kept as evidence"


def _say_trace(hit: Json) -> None:
    turn = f"session {hit['session']}, the turn that began {hit['turn']}" if hit["session"] else "a request"
    say(f"    id {hit['id']}, from {citation(hit) if 'source' in hit else turn}")
    for name, digest in hit["digests"].items():
        say(f"    {name} digest {digest}")
    if why := hit.get("why"):
        say(f"    rank {hit['rank']}, score {hit['score']}" + "; of the time asked for" * bool(why["in_named_period"]))
        for word in why["words"]:
            say(f'      "{word["word"]}" is {_PLACES[word["found"]]}; {word["held_by"]:,} in all have it')
    for entry in hit["audit"]:
        say(f"    audit entry {entry.get('number')}: {entry.get('event')} at {entry.get('at')}, {entry.get('hash')}")


def _shadows(workspace: str | None, agent_id: str | None, **flags: Any) -> list[Shadow]:
    workspaces = existing_workspaces(load_settings(**flags), workspace, agent_id)
    return list(filter(None, map(Shadow.of, workspaces))) or [Shadow.required(workspaces[0])]


def _synced(who: dict[str, Any]) -> Library:
    library = opened(**who)
    tell_changes(library.agent, plane.sync_if_free(library.workspace))
    return library
