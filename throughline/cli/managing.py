"""setup, doctor and status."""

import sys
from functools import partial
from typing import Any

import click

from throughline import times
from throughline.cli import options
from throughline.cli.output import say, say_json, warn
from throughline.config import Settings, load_settings
from throughline.errors import UsageError
from throughline.model import Json
from throughline.operations import health
from throughline.operations.workspaces import existing_workspaces, workspace_for
from throughline.sources.installation import Installation


@click.command()
@click.option("--host", type=click.Choice(["openclaw", "claude-code"]), default="openclaw", help="What to connect.")
@options.memory
@click.option("--replace-auto-memory", is_flag=True, help="Turn Claude Code's own auto memory off.")
@click.option("--mcp", "by_mcp", is_flag=True, help="Add one MCP server for each agent in place of the plugin.")
@click.option("--owner", metavar="CHANNEL:ID", help="Who may see everything, where OpenClaw does not say.")
@click.option("--schedule", is_flag=True, help="Also capture from a systemd timer, launchd or cron.")
@click.option("--undo", is_flag=True, help="Take all of it back. The memory itself stays.")
@options.openclaw
@click.option("--dry-run", is_flag=True, help="Show the plan and change nothing.")
@options.yes
@options.as_json
def setup(
    by_mcp: bool,
    owner: str | None,
    schedule: bool,
    undo: bool,
    program: str | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Connect OpenClaw or Claude Code to Throughline, and capture OpenClaw's history."""
    from throughline.operations import schedule as scheduler
    from throughline.operations.running import choose_agents
    from throughline.operations.setup import Setup, Step, erasing_recordings

    if flags.pop("host") == "claude-code":
        from throughline.cli.claude_code import set_up

        if by_mcp or owner or schedule or program:
            raise UsageError("--mcp, --owner, --schedule and --openclaw are for OpenClaw: give them without --host")
        set_up(undo=undo, dry_run=dry_run, yes=yes, as_json=as_json, **flags)
        return
    if any(flags[name] for name in ("workspace", "agent_id", "replace_auto_memory")):
        raise UsageError("-w, --agent-id and --replace-auto-memory are for Claude Code: add --host claude-code")
    if undo and (by_mcp or owner or schedule):
        raise UsageError("--undo takes everything back: give it without --mcp, --owner and --schedule")
    settings = load_settings(**flags)
    installation = Installation.find(settings.state_dir)
    agents = choose_agents(installation, {})
    asking = sys.stdin.isatty() and not (yes or dry_run or as_json)
    if not undo and not owner and _needs_an_owner(settings, installation):
        question = "Who is the owner? Give CHANNEL:ID, such as telegram:1234567, or nothing for nobody"
        owner = click.prompt(question, default="", show_default=False, err=True) if asking else None
        if not owner:
            warn("nobody is named as the owner, so each chat sees only its own memory: give --owner CHANNEL:ID")
    steps = Setup(settings, installation, program).steps(None if undo else "mcp" if by_mcp else "plugin", owner)
    if schedule:
        steps.append(Step(scheduler.describe(), partial(scheduler.install, settings, installation.state_dir)))
    if undo:
        steps += erasing_recordings(settings, installation)
        steps.append(Step("remove Throughline's timers, if there are any", scheduler.remove))
    plan = [line for step in steps for line in step.description.splitlines()]
    plan += [] if undo else [f"backfill {', '.join(agents)} into {settings.home}"]
    for line in () if as_json else plan:
        say(f"- {line}")
    if asking:
        click.confirm("Go ahead?", default=True, abort=True, err=True)
    for step in () if dry_run else steps:
        step.apply()
    exit_code = 0 if undo or dry_run else _backfill(settings, installation, agents)
    if as_json:
        say_json({"plan": plan, "applied": not dry_run})
    elif dry_run:
        say("dry run: nothing was changed")
    elif undo:
        say(f"done: the memory in {settings.home} is left as it is")
    else:
        say("done: restart the gateway if it has not restarted by itself, then run `throughline doctor`")
    click.get_current_context().exit(exit_code)


@click.command()
@options.memory
@options.as_json
def doctor(workspace: str | None, agent_id: str | None, as_json: bool, **flags: Any) -> None:
    """Check the installation, and say how to mend what is wrong."""
    from throughline.operations.doctor import examine

    settings = load_settings(**flags)
    named: dict[str, str | None] = {agent_id: workspace} if agent_id else {}
    if workspace:
        (found,) = existing_workspaces(settings, workspace, agent_id)
        named = {found.agent: workspace}
        settings = settings._replace(state_dir=settings.state_dir or found.manifest.get("state_dir", ""))
    checks = list(examine(settings, named))
    if as_json:
        say_json([check._asdict() | {"ok": not check.failure} for check in checks])
    for name, agent, failure in () if as_json else checks:
        say(
            f"{'FAIL' if failure else 'ok  '} {f'[{agent}] ' if agent else ''}{name}{f': {failure}' if failure else ''}"
        )
    click.get_current_context().exit(any(check.failure for check in checks))


@click.command()
@options.memory
@click.option(
    "--max-age", metavar="SPAN", default="1h", help="Capture is stale after this long without a run.  [default: 1h]"
)
@options.quiet
@options.as_json
def status(workspace: str | None, agent_id: str | None, max_age: str, quiet: bool, as_json: bool, **flags: Any) -> None:
    """Show how each agent's capture is doing. The exit code is 1 if any is stale or failing."""
    stale_before = times.parse_since(max_age)
    workspaces = existing_workspaces(load_settings(**flags), workspace, agent_id)
    found = [health.status_of(one, stale_before, counts=not quiet) for one in workspaces]
    if as_json:
        say_json(found)
    for one in () if as_json else found:
        if not quiet or one["state"] != "ok":
            _say_status(one)
    click.get_current_context().exit(any(one["state"] != "ok" for one in found))


def _say_status(status: Json) -> None:
    lag, backlog = status["lag_seconds"], status["backlog"]
    say(f"[{status['agent']}] {status['state']}")
    say(f"  last good run: {status['last_good_run'] or 'never'}; lag: {'unknown' if lag is None else f'{lag:,} s'}")
    say(f"  backlog: {backlog['sessions']} sessions, {backlog['inbox_batches']} inbox batches")
    counts = [f"{count:,} {name}s" for name, count in status["counts"].items()]
    say(f"  holds: {', '.join([*counts, format(status['bytes'] / 1e6, '.1f') + ' MB'])} in {status['workspace']}")
    for failure in status["failures"]:
        say(f"  failure: {failure}")
    if status["state"] == "stale":
        say("  nothing has captured and drained lately: run `throughline doctor`")


def _needs_an_owner(settings: Settings, installation: Installation) -> bool:
    from throughline.recall.readers import standing_of

    for agent in installation.agents():
        workspace = workspace_for(settings, None, agent, installation.state_dir, create=False)
        standing = standing_of(settings, installation, workspace, agent)
        if standing.others_reach and not standing.owner_known:
            return True
    return False


def _backfill(settings: Settings, installation: Installation, agents: dict[str, str | None]) -> int:
    from throughline.cli.progress import Progress
    from throughline.operations.running import run_agents
    from throughline.pipeline.capture import Plan

    with Progress(quiet=True) as progress:
        progress.expect(installation, agents)
        run_agents(installation, agents, Plan(settings, backfill=True, drain=True), progress.tell)
    return progress.exit_code
