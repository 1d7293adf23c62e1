"""control install, status, verify, activate, restore and uninstall."""

import sys
from typing import Any

import click

from throughline.cli import options
from throughline.cli.mirroring import say_shadow, tell_changes
from throughline.cli.output import say, say_json, warn
from throughline.config import load_settings
from throughline.control import activation, checks, gateway, restoration, status
from throughline.control.freezing import EVIDENCE
from throughline.control.plane import Plane
from throughline.errors import UsageError
from throughline.model import Json
from throughline.operations.takeover import plane_for, workspaces_of

_usual = options.together(
    options.memory,
    options.openclaw,
    options.as_json,
)


@click.group()
def control() -> None:
    """Take over OpenClaw's native memory safely, and give it back."""


@control.command()
@_usual
def install(as_json: bool, **given: Any) -> None:
    """Mirror MEMORY.md and memory/*.md, and change nothing in OpenClaw."""
    plane = _plane(**given)
    changes = plane.install(workspaces_of(plane, given["workspace"], given["agent_id"], create=True))
    failed = [tell_changes(agent, changed) for agent, changed in changes.items()]
    _say_status(plane, as_json)
    click.get_current_context().exit(any(failed))


@control.command("status")
@_usual
def status_(as_json: bool, **given: Any) -> None:
    """Show who has the memory. The exit code is 1 if an activation or a restore is unfinished."""
    plane = _plane(**given)
    _say_status(plane, as_json)
    click.get_current_context().exit(bool(plane.journal.unfinished))


@control.command()
@_usual
def verify(as_json: bool, **given: Any) -> None:
    """Run every check, and change nothing. The exit code is 1 if one fails."""
    plane = _plane(**given)
    plane.require_installed()
    report = checks.report(plane)
    if as_json:
        say_json(report)
    else:
        for check in report["checks"]:
            mark = {"pass": "ok  ", "fail": "FAIL", "skip": "skip"}[check["status"]]
            say(f"{mark} {check['name']}{check['detail'] and ': '}{check['detail']}")
        say(f"evidence {report['evidence_digest']}")
        say(f"report   {report['report_digest']}")
    click.get_current_context().exit(not report["ok"])


@control.command()
@click.option("--dry-run", is_flag=True, help="Show the plan and change nothing.")
@options.yes
@_usual
def activate(dry_run: bool, yes: bool, as_json: bool, **given: Any) -> None:
    """Freeze the native files of every agent, and give Throughline the memory slot."""
    plane = _plane(**given)
    plane.require_installed()
    if given["agent_id"] and len(plane.installation.agents()) > 1:
        raise UsageError("OpenClaw has one memory slot for all its agents: leave out --agent-id")
    plan = activation.plan(plane)
    for line in () if as_json else plan:
        say(f"- {line}")
    if sys.stdin.isatty() and not (yes or dry_run or as_json):
        click.confirm("Go ahead?", abort=True, err=True)
    result = {} if dry_run else activation.activate(plane, workspaces_of(plane, create=True))
    if as_json:
        say_json({"plan": plan, "applied": not dry_run, **result})
    elif dry_run:
        say("dry run: nothing was changed")
    else:
        for agent, paths in result["kept"].items():
            _say_kept(plane, agent, paths)
        say("done: Throughline has the memory slot; `throughline control restore` gives it back")


@control.command()
@click.option("--drill", is_flag=True, help="Restore into a scratch folder, and change nothing live.")
@click.option("--skip-damaged", is_flag=True, help="Go on without the files whose copies are lost.")
@_usual
def restore(drill: bool, skip_damaged: bool, as_json: bool, **given: Any) -> None:
    """Put the native files and the saved settings back, and restart the gateway."""
    plane = _plane(**given)
    if drill:
        claims = restoration.drill(plane)
        if as_json:
            say_json(claims)
        else:
            say("file restoration was tested")
            say("the saved configuration was readable")
            say("live rollback was not performed")
        return
    receipt = restoration.restore(plane, workspaces_of(plane, create=False), skip_damaged=skip_damaged)
    if as_json:
        say_json({"mode": plane.journal.mode, "receipt": receipt})
    elif receipt:
        _say_receipt(plane, receipt)
    else:
        say("OpenClaw has its native memory: there is nothing to restore")
    if receipt and receipt["gateway"] != gateway.NATIVE:
        warn("the files and settings are back, but the gateway is not running on them: start or restart it")
        click.get_current_context().exit(1)


@control.command()
@_usual
def uninstall(as_json: bool, **given: Any) -> None:
    """Leave shadow mode, and delete the mirrors and the copies. The audit logs stay."""
    _plane(**given).uninstall()
    _say_status(_plane(**given), as_json)


def _plane(workspace: str | None, agent_id: str | None, program: str | None, **flags: Any) -> Plane:
    return plane_for(load_settings(**flags), workspace, agent_id, program)


def _say_status(plane: Plane, as_json: bool) -> None:
    found = status.of_plane(plane)
    if as_json:
        say_json(found)
        return
    say(f"mode: {found['mode']}; memory provider: {found['provider']}")
    for shadow in found["agents"]:
        say_shadow(shadow)
    if found["unfinished"]:
        say(found["unfinished"])


def _say_receipt(plane: Plane, receipt: Json) -> None:
    for agent, found in receipt["agents"].items():
        say(f"[{agent}] {found.get('files', 0)} files restored, {len(found.get('additions', ()))} additions")
        if found.get("left_in_store"):
            say(f"[{agent}] {found['left_in_store']} notes are not the owner's, and stay in Throughline alone")
        _say_kept(plane, agent, found["divergent"])
        for path in found["skipped"]:
            say(f"[{agent}] not restored: {path}; its passages are among the additions")
    say(f"done: OpenClaw has its native memory; receipt {receipt['digest']}")


def _say_kept(plane: Plane, agent: str, paths: list[str]) -> None:
    for path in paths:
        say(f"[{agent}] {path} differed from the snapshot: see {plane.shadows[agent].workspace.file(EVIDENCE)}")
