"""Claude Code's hook, and its part of setup."""

import sys
from typing import Any

import click

from throughline.cli.output import say_json, warn
from throughline.cli.proposing import Proposal
from throughline.config import load_settings
from throughline.errors import ThroughlineError, UsageError


@click.command(hidden=True)
@click.option("-w", "--workspace", required=True)
@click.option("--config-dir")
def hook(workspace: str, config_dir: str | None) -> None:
    """Answer the Claude Code hook event on standard input."""
    from throughline.adapters.claude_code import answer

    try:
        settings = load_settings(config_dir, postgres_wait=0)  # the user does not wait for a server to come back
        output = answer(sys.stdin.buffer.read(), settings, workspace, warn)
    except UsageError as error:  # its exit code, 2, would reject the user's prompt
        raise ThroughlineError(str(error)) from None
    if output:
        say_json(output)


def set_up(
    proposal: Proposal, workspace: str | None, agent_id: str | None, replace_auto_memory: bool, undo: bool, **flags: Any
) -> None:
    from throughline.cli.progress import backfill_quietly
    from throughline.operations.claude_code_setup import connect, disconnect
    from throughline.sources.installation import Installation

    if undo and replace_auto_memory:
        raise UsageError("--undo takes everything back: give it without --replace-auto-memory")
    to_backfill: dict[str, str | None] = {}
    if undo:
        steps = disconnect()
    else:
        settings = load_settings(**flags)
        steps, to_backfill = connect(settings, workspace, agent_id, replace_auto_memory=replace_auto_memory)
    exit_code = 0
    if proposal.accepted([step.description for step in steps]):
        for step in steps:
            step.apply()
        if to_backfill:
            exit_code = backfill_quietly(settings, Installation.find(settings.state_dir), to_backfill)
    done = "it applies from Claude Code's next session" if steps else "there was nothing to change"
    proposal.conclude([f"done: {done}"])
    click.get_current_context().exit(exit_code)
