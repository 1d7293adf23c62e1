"""runs, and the plugin's recorder."""

from __future__ import annotations

import signal
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from throughline.cli import options, output
from throughline.cli.output import warn
from throughline.config import Settings, load_settings
from throughline.errors import UsageError
from throughline.model import KINDS

if TYPE_CHECKING:
    from throughline.recorder.archive import Archive
    from throughline.recorder.replay.scratch import Host

_host = options.together(
    options.openclaw,
    click.option(
        "--timeout",
        type=click.IntRange(1, 86_400),
        default=600,
        metavar="SECONDS",
        help="Give up then.  [default: 600]",
    ),
)


@click.group()
def runs() -> None:
    """Inspect, compare and replay recorded runs. RUN is the start of an id, or `last`."""


@runs.command("list")
@click.option("--since", metavar="WHEN", help="From this time on: 2h or 2026-05-31.")
@click.option("--kind", type=click.Choice(KINDS), help="Only runs of this kind.")
@click.option("--session", metavar="ID", help="Only this session's, by the start of its id.")
@click.option("--failed", is_flag=True, help="Only runs that did not end well, or had a tool call fail.")
@click.option("--limit", type=click.IntRange(1, 1_000_000), default=20, metavar="N", help="At most N.  [default: 20]")
@options.memory
@options.as_json
def list_(as_json: bool, **given: Any) -> None:
    """List the recorded runs, newest first."""
    from throughline.recorder import listing, terminal

    wanted = listing.Wanted(**{name: given.pop(name) for name in listing.Wanted._fields})
    archive, settings = opened_archive(**given)
    zone = archive.workspace.zone(settings)
    found, damaged = listing.listed(archive, wanted, zone)
    _report(found, as_json, (terminal.list_line(run, zone) for run in found))
    if not archive.names():
        warn(listing.how_to_record(archive.workspace.agent))
    for problem in damaged:
        warn(f"error: {problem}")
    sys.exit(bool(damaged))


@runs.command()
@click.argument("run")
@click.option("--step", type=int, metavar="N", help="Print the whole context of this model call.")
@click.option("--item", metavar="NAME", help="Print this item of the context, such as memory or system.")
@click.option("--full", is_flag=True, help="Cut no text short.")
@click.option("--html", metavar="FILE", help="Write a page here, with mode 0600; - for stdout.")
@options.memory
@options.as_json
def show(
    run: str, step: int | None, item: str | None, full: bool, html: str | None, as_json: bool, **given: Any
) -> None:
    """Show a run step by step, or what the model read in one step."""
    from throughline.recorder import showing, terminal

    archive, settings = opened_archive(**given)
    found, zone = archive.find(run), archive.workspace.zone(settings)
    if html is not None:
        from throughline.adapters.timeline.page import render_run
        from throughline.adapters.timeline.saving import save

        if as_json or step is not None or item is not None:
            raise UsageError("--html makes a page of the whole run: leave out --json, --step and --item")
        save(html, render_run(found, zone))
    elif step is None and item is None:
        shown = showing.timeline(found)
        _report(shown, as_json, terminal.timeline_lines(shown, zone, whole=full))
    else:
        items = showing.items_of(found, step, item)
        _report(items, as_json, terminal.context_lines(items, headed=item is None))


@runs.command()
@click.argument("run")
@click.argument("other", required=False)
@options.memory
@options.as_json
def diff(run: str, other: str | None, as_json: bool, **given: Any) -> None:
    """Name the first place where two runs part. A replay alone is compared with its original."""
    from throughline.recorder import comparing, listing, terminal

    archive, _ = opened_archive(**given)
    comparison = comparing.compare(*listing.pair(archive, run, other))
    _report(comparison, as_json, terminal.comparison_lines(comparison))


@runs.command()
@click.argument("run")
@click.option("--from", "checkpoint", metavar="CHECKPOINT", default="start", help="Start there.  [default: start]")
@click.option("--drop", metavar="ITEM", multiple=True, help="Leave this item out of the context, such as memory.")
@click.option("--patch", metavar="FILE", multiple=True, help="Replace or drop items as this TOML file says.")
@click.option("--fixtures", metavar="FILE", multiple=True, help="Answer tool calls as this TOML file says.")
@click.option("--live", is_flag=True, help="Ask the real provider, at its price, instead of the recording.")
@click.option("--model", metavar="PROVIDER/MODEL", default="", help="With --live, ask this model.")
@_host
@options.memory
@options.as_json
def replay(
    run: str,
    drop: list[str],
    patch: list[str],
    fixtures: list[str],
    program: str | None,
    timeout: int,
    as_json: bool,
    **given: Any,
) -> None:
    """Run it again in a scratch OpenClaw, where no tool runs and nothing is sent."""
    from throughline.recorder import terminal
    from throughline.recorder.replay import replaying
    from throughline.recorder.replay.fixtures import read_fixtures
    from throughline.recorder.replay.patches import Patch, read_patches
    from throughline.recorder.replay.player import Plan

    plan = Plan(
        patches=[*(one for path in patch for one in read_patches(path)), *(Patch("--drop", item) for item in drop)],
        fixtures=[one for path in fixtures for one in read_fixtures(path)],
        **{name: given.pop(name) for name in ("checkpoint", "live", "model")},
    )
    archive, settings = opened_archive(**given)
    report = replaying.replay(archive, settings, archive.find(run), plan, lambda: _found_host(program, timeout))
    _report(report, as_json, terminal.replay_lines(report))
    for fixture in report["unused_fixtures"]:
        warn(f"{fixture} answered no call: check its tool, step and when")
    if plan.live and report["error"]:
        warn(f"error: the live model failed: {report['error']}; its key must be in the config or environment")
        sys.exit(1)


@runs.command()
@_host
@options.memory
@options.as_json
def capabilities(program: str | None, timeout: int, as_json: bool, **_: Any) -> None:
    """Test the installed OpenClaw, and state what can be recorded and replayed on it."""
    from throughline.recorder import terminal
    from throughline.recorder.capabilities import capabilities as tested

    manifest = tested(_found_host(program, timeout))
    _report(manifest, as_json, terminal.manifest_lines(manifest))


@click.command(hidden=True)
@options.places
@click.option("--home")
def recorder(**flags: Any) -> None:
    """Write down the runs that the OpenClaw plugin forwards."""
    from throughline.adapters.recorder_pipe import serve
    from throughline.operations.recording import Recording

    serve(Recording(load_settings(**flags), warn))


def opened_archive(workspace: str | None, agent_id: str | None, **flags: Any) -> tuple[Archive, Settings]:
    from throughline.operations.workspaces import existing_workspace
    from throughline.recorder.archive import Archive

    settings = load_settings(**flags)
    archive = Archive(existing_workspace(settings, workspace, agent_id))
    archive.expire(settings)
    return archive, settings


def _found_host(program: str | None, timeout: int) -> Host:
    from throughline.recorder.replay.scratch import Host

    for number in (signal.SIGTERM, signal.SIGHUP):  # so that the scratch OpenClaw and its folder go too
        signal.signal(number, signal.default_int_handler)
    return Host(program, timeout)


def _report(value: object, as_json: bool, lines: Iterable[str]) -> None:
    output.report(value, as_json, (line.expandtabs(4) for line in lines))
