"""setup, doctor and status."""

from collections.abc import Iterator
from typing import Any

import click

from throughline import times
from throughline.cli import options
from throughline.cli.output import report, warn
from throughline.cli.proposing import Proposal
from throughline.config import Settings, load_settings
from throughline.errors import UsageError
from throughline.model import Json
from throughline.operations import health
from throughline.operations.workspaces import existing_workspaces, with_recorded_state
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
@options.dry_run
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
    proposal = Proposal(dry_run=dry_run, yes=yes, as_json=as_json)
    if flags.pop("host") == "claude-code":
        from throughline.cli.claude_code import set_up

        if by_mcp or owner or schedule or program:
            raise UsageError("--mcp, --owner, --schedule and --openclaw are for OpenClaw: give them without --host")
        set_up(proposal, undo=undo, **flags)
    elif any(flags[name] for name in ("workspace", "agent_id", "replace_auto_memory")):
        raise UsageError("-w, --agent-id and --replace-auto-memory are for Claude Code: add --host claude-code")
    elif undo and (by_mcp or owner or schedule):
        raise UsageError("--undo takes everything back: give it without --mcp, --owner and --schedule")
    else:
        mode = None if undo else "mcp" if by_mcp else "plugin"
        _set_up_openclaw(proposal, load_settings(**flags), program, mode, owner, scheduled=schedule)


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
        settings = with_recorded_state(settings, found)
    checks = [check._asdict() | {"ok": not check.failure} for check in examine(settings, named)]
    report(checks, as_json, map(_check_line, checks))
    click.get_current_context().exit(not all(check["ok"] for check in checks))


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
    unwell = [one for one in found if one["state"] != "ok"]
    report(found, as_json, (line for one in (unwell if quiet else found) for line in _status_lines(one)))
    click.get_current_context().exit(bool(unwell))


def _set_up_openclaw(
    proposal: Proposal, settings: Settings, program: str | None, mode: str | None, owner: str | None, *, scheduled: bool
) -> None:
    """With no mode, take it all back."""
    from throughline.cli.progress import backfill_quietly
    from throughline.operations.running import choose_agents
    from throughline.operations.setup import Setup, lines_of

    installation = Installation.find(settings.state_dir)
    agents = choose_agents(installation, {})
    planner = Setup(settings, installation, program)
    if mode:
        if not owner and planner.needs_an_owner():
            owner = _ask_for_owner(proposal)
        steps = planner.connect(mode, owner, scheduled=scheduled)
        plan = [*lines_of(steps), f"backfill {', '.join(agents)} into {settings.home}"]
        done = "restart the gateway if it has not restarted by itself, then run `throughline doctor`"
    else:
        steps = planner.disconnect()
        plan, done = lines_of(steps), f"the memory in {settings.home} is left as it is"
    exit_code = 0
    if proposal.accepted(plan):
        for step in steps:
            step.apply()
        if mode:
            exit_code = backfill_quietly(settings, installation, agents)
    proposal.conclude([f"done: {done}"])
    click.get_current_context().exit(exit_code)


def _ask_for_owner(proposal: Proposal) -> str | None:
    question = "Who is the owner? Give CHANNEL:ID, such as telegram:1234567, or nothing for nobody"
    owner = click.prompt(question, default="", show_default=False, err=True) if proposal.may_ask else None
    if not owner:
        warn("nobody is named as the owner, so each chat sees only its own memory: give --owner CHANNEL:ID")
    return owner


def _check_line(check: Json) -> str:
    subject = f"[{check['agent']}] {check['name']}" if check["agent"] else check["name"]
    return f"ok   {subject}" if check["ok"] else f"FAIL {subject}: {check['failure']}"


def _status_lines(status: Json) -> Iterator[str]:
    lag, backlog = status["lag_seconds"], status["backlog"]
    yield f"[{status['agent']}] {status['state']}"
    yield f"  last good run: {status['last_good_run'] or 'never'}; lag: {'unknown' if lag is None else f'{lag:,} s'}"
    yield f"  backlog: {backlog['sessions']} sessions, {backlog['inbox_batches']} inbox batches"
    counts = [f"{count:,} {name}s" for name, count in status["counts"].items()]
    yield f"  holds: {', '.join([*counts, format(status['bytes'] / 1e6, '.1f') + ' MB'])} in {status['workspace']}"
    for failure in status["failures"]:
        yield f"  failure: {failure}"
    if status["state"] == "stale":
        yield "  nothing has captured and drained lately: run `throughline doctor`"
