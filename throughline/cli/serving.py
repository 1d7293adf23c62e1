"""The long-lived commands: watch, mcp, and the plugin's bridge."""

import logging
import os
from contextlib import closing, suppress
from typing import Any

import click

from throughline.cli import options
from throughline.cli.capturing import chosen_agents
from throughline.cli.log import Log
from throughline.cli.output import warn
from throughline.config import load_settings
from throughline.errors import Busy
from throughline.files import locked
from throughline.model import Identity
from throughline.operations.resident import Resident

_home = click.option("--home", metavar="DIR", help="The parent of the default workspaces.")


@click.command()
@options.capture
@click.option("--interval", metavar="SPAN", default="60s", help="The time between runs.  [default: 60s]")
@click.option("--log-json", "--json", is_flag=True, help="Log one JSON object a line.")
@click.option("--metrics-file", metavar="FILE", help="Keep Prometheus metrics in this file.")
def watch(interval: str, log_json: bool, metrics_file: str | None, quiet: bool, **given: Any) -> None:
    """Run as a sidecar: capture and drain at intervals, and consolidate daily."""
    from throughline.operations import sidecar

    settings, _, named = chosen_agents(**given)
    log = Log(as_json=log_json, verbose=not quiet)
    logging.getLogger("apscheduler").addHandler(log)
    with closing(Resident(settings, named, log.tell)) as resident:
        sidecar.watch(resident, interval, metrics_file)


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
    with closing(Resident(settings, {found.agent: found.path}, Log().tell)) as resident:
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
    with closing(Resident(settings, {}, Log().tell)) as resident:
        Bridge(resident, warn).serve()
