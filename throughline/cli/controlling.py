"""control install, status, verify, activate, restore and uninstall."""

from collections.abc import Iterator
from typing import Any

import click

from throughline.cli import options
from throughline.cli.mirroring import shadow_lines, tell_changes
from throughline.cli.output import report, warn
from throughline.cli.proposing import Proposal
from throughline.config import load_settings
from throughline.control import activation, checks, gateway, restoration, status
from throughline.control.freezing import EVIDENCE
from throughline.control.plane import Plane
from throughline.errors import UsageError
from throughline.model import Json
from throughline.operations.takeover import plane_for, workspaces_of

_DRILL_CLAIMS = (
    "file restoration was tested",
    "the saved configuration was readable",
    "live rollback was not performed",
)
_usual = options.together(options.memory, options.openclaw, options.as_json)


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
    found = checks.report(plane)
    report(found, as_json, _verify_lines(found))
    click.get_current_context().exit(not found["ok"])


@control.command()
@options.dry_run
@options.yes
@_usual
def activate(dry_run: bool, yes: bool, as_json: bool, **given: Any) -> None:
    """Freeze the native files of every agent, and give Throughline the memory slot."""
    plane = _plane(**given)
    plane.require_installed()
    if given["agent_id"] and len(plane.installation.agents()) > 1:
        raise UsageError("OpenClaw has one memory slot for all its agents: leave out --agent-id")
    proposal, result = Proposal(dry_run=dry_run, yes=yes, as_json=as_json), {}
    if proposal.accepted(activation.plan(plane), default=False):
        result = activation.activate(plane, workspaces_of(plane, create=True))
    proposal.conclude(_activation_lines(plane, result), **result)


@control.command()
@click.option("--drill", is_flag=True, help="Restore into a scratch folder, and change nothing live.")
@click.option("--skip-damaged", is_flag=True, help="Go on without the files whose copies are lost.")
@_usual
def restore(drill: bool, skip_damaged: bool, as_json: bool, **given: Any) -> None:
    """Put the native files and the saved settings back, and restart the gateway."""
    plane = _plane(**given)
    if drill:
        report(restoration.drill(plane), as_json, _DRILL_CLAIMS)
        return
    receipt = restoration.restore(plane, workspaces_of(plane, create=False), skip_damaged=skip_damaged)
    report({"mode": plane.journal.mode, "receipt": receipt}, as_json, _receipt_lines(plane, receipt))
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
    report(found, as_json, _status_lines(found))


def _status_lines(found: Json) -> Iterator[str]:
    yield f"mode: {found['mode']}; memory provider: {found['provider']}"
    yield from shadow_lines(found["agents"])
    if found["unfinished"]:
        yield found["unfinished"]


def _verify_lines(found: Json) -> Iterator[str]:
    for check in found["checks"]:
        mark = {"pass": "ok  ", "fail": "FAIL", "skip": "skip"}[check["status"]]
        yield f"{mark} {check['name']}{check['detail'] and ': '}{check['detail']}"
    yield f"evidence {found['evidence_digest']}"
    yield f"report   {found['report_digest']}"


def _activation_lines(plane: Plane, result: Json) -> Iterator[str]:
    for agent, paths in result["kept"].items():
        yield from _kept_lines(plane, agent, paths)
    yield "done: Throughline has the memory slot; `throughline control restore` gives it back"


def _receipt_lines(plane: Plane, receipt: Json | None) -> Iterator[str]:
    if not receipt:
        yield "OpenClaw has its native memory: there is nothing to restore"
        return
    for agent, found in receipt["agents"].items():
        yield f"[{agent}] {found.get('files', 0)} files restored, {len(found.get('additions', ()))} additions"
        if found.get("left_in_store"):
            yield f"[{agent}] {found['left_in_store']} notes are not the owner's, and stay in Throughline alone"
        yield from _kept_lines(plane, agent, found["divergent"])
        for path in found["skipped"]:
            yield f"[{agent}] not restored: {path}; its passages are among the additions"
    yield f"done: OpenClaw has its native memory; receipt {receipt['digest']}"


def _kept_lines(plane: Plane, agent: str, paths: list[str]) -> Iterator[str]:
    for path in paths:
        yield f"[{agent}] {path} differed from the snapshot: see {plane.shadows[agent].workspace.file(EVIDENCE)}"
