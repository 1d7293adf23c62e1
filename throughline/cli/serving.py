"""The long-lived commands: watch, mcp, and the plugin's bridge."""

import logging
import os
from contextlib import closing, suppress
from typing import Any

import click
import orjson

from throughline import times
from throughline.cli import options
from throughline.cli.capturing import chosen_agents
from throughline.cli.output import warn
from throughline.config import absolute, load_settings
from throughline.errors import Busy, UsageError
from throughline.files import locked
from throughline.model import Identity
from throughline.operations.resident import Report, Resident
from throughline.pipeline.reports import AgentReport

_home = click.option("--home", metavar="DIR", help="The parent of the default workspaces.")


class _Log(logging.Handler):
    """Tells a failure once while it lasts, however many runs meet it."""

    def __init__(self, *, as_json: bool = False, verbose: bool = False) -> None:
        super().__init__(logging.ERROR)
        self._as_json, self._verbose = as_json, verbose
        self._failing: dict[str, set[str]] = {}

    def tell(self, report: Report) -> None:
        if not isinstance(report, AgentReport):
            if report.warning:
                self.write("warning", report.warning, agent=report.agent)
            return
        failures = {*report.problems, *report.failures}
        for failure in sorted(failures - self._failing.get(report.agent, set())):
            self.write("error", failure, agent=report.agent)
        self._failing[report.agent] = failures
        if self._verbose and (report.captured or report.stored):
            counts = {"captured": report.captured, "stored": report.stored, "waiting": report.waiting}
            self.write(
                "info", ", ".join(f"{count} {name}" for name, count in counts.items()), agent=report.agent, **counts
            )

    def emit(self, record: logging.LogRecord) -> None:
        """The scheduler reports here what a run did not expect."""
        self.write("error", repr(record.exc_info[1]) if record.exc_info else record.getMessage())

    def write(self, level: str, message: str, **fields: Any) -> None:
        if self._as_json:
            entry = {"time": times.to_iso(times.now()), "level": level, "message": message, **fields}
            warn(orjson.dumps(entry).decode())
        else:
            warn(f"[{fields.get('agent', 'throughline')}] {f'{level}: ' * (level != 'info')}{message}")


@click.command()
@options.capture
@click.option("--interval", metavar="SPAN", default="60s", help="The time between runs.  [default: 60s]")
@click.option("--log-json", "--json", is_flag=True, help="Log one JSON object a line.")
@click.option("--metrics-file", metavar="FILE", help="Keep Prometheus metrics in this file.")
def watch(interval: str, log_json: bool, metrics_file: str | None, quiet: bool, **given: Any) -> None:
    """Run as a sidecar: capture and drain at intervals, and consolidate daily."""
    from throughline.operations import sidecar

    settings, _, named = chosen_agents(**given)
    if not (length := times.length_of(interval + "s" * interval[-1:].isdigit())) or length > times.DAY:
        raise UsageError(f"--interval {interval} is no span of up to a day: write 30s or 5m")
    if metrics_file and not os.access(os.path.dirname(metrics_file := absolute(metrics_file)), os.W_OK):
        raise UsageError(f"cannot write {metrics_file}: create its folder, and give it to this user")
    if metrics_file and os.path.isdir(metrics_file):
        raise UsageError(f"{metrics_file} is a folder: name a file in it, such as throughline.prom")
    log = _Log(as_json=log_json, verbose=not quiet)
    logging.getLogger("apscheduler").addHandler(log)
    with closing(Resident(settings, named, log.tell)) as resident:
        sidecar.watch(resident, length / 1000, metrics_file)


@click.command()
@options.reader
@_home
@click.option(
    "--reader",
    type=click.Choice(["auto", "owner", "unknown"]),
    default="auto",
    help="Who calls. auto takes Claude Code and Cursor for the owner, and any other client for unknown.",
)
def mcp(
    workspace: str | None, agent_id: str | None, session_key: str | None, sender: str | None, reader: str, **flags: Any
) -> None:
    """Serve one agent's memory over MCP, on standard input and output."""
    from throughline.adapters.mcp_server import serve
    from throughline.operations.workspaces import ensure_workspace, existing_workspace, with_recorded_state

    settings = load_settings(**flags)
    ensure_workspace(settings, workspace, agent_id)
    found = existing_workspace(settings, workspace, agent_id)
    settings = with_recorded_state(settings, found)
    with closing(Resident(settings, {found.agent: found.path}, _Log().tell)) as resident:
        serve(resident, found.agent, reader, Identity.of(session_key, sender))


@click.command(hidden=True)
@click.option("--state-dir")
@click.option("--config-dir")
@_home
def bridge(**flags: Any) -> None:
    """Serve the OpenClaw plugin."""
    from throughline.adapters.bridge import Bridge
    from throughline.host.wiring import bridge_lock
    from throughline.sources.installation import state_dir_of

    settings = load_settings(**flags, postgres_wait=0)  # a turn does not wait for a server to come back
    os.makedirs(settings.home, mode=0o700, exist_ok=True)
    context = click.get_current_context()
    with suppress(Busy):  # a one-shot `openclaw agent --local` beside the gateway
        context.with_resource(locked(bridge_lock(settings, state_dir_of(settings.state_dir)), busy="running"))
    with closing(Resident(settings, {}, _Log().tell)) as resident:
        Bridge(resident, warn).serve()
