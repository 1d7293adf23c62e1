"""capture-session and consolidate."""

from typing import IO

import click

from throughline import session_keys
from throughline.cli import options
from throughline.cli.output import say, say_json, warn
from throughline.cli.progress import Progress
from throughline.config import load_settings
from throughline.errors import ThroughlineError, UsageError
from throughline.operations.workspaces import existing_workspace, existing_workspaces, workspace_for
from throughline.pipeline import consolidate as pipeline
from throughline.pipeline.reading import capture_transcript
from throughline.pipeline.reports import AgentReport
from throughline.sources import installation
from throughline.sources.jsonl import TranscriptStream
from throughline.sources.transcript import Listing


@click.command("capture-session")
@click.argument("file", type=click.File("rb"), default="-")
@options.memory
@click.option("--session-key", metavar="KEY", default="", help="The session's key. Without it, only the owner sees it.")
@options.as_json
def capture_session(
    file: IO[bytes], workspace: str | None, agent_id: str | None, session_key: str, as_json: bool, **flags: str | None
) -> None:
    """Read one JSONL transcript, or standard input, into the inbox."""
    settings = load_settings(**flags)
    keyed_agent = session_keys.split(session_key)[0]
    if agent := agent_id or keyed_agent:
        agent = installation.agent_id(agent)
        if keyed_agent not in ("", agent):
            raise UsageError(f"the session key is of agent {keyed_agent}, not {agent}: correct one of them")
        target = workspace_for(settings, workspace, agent, installation.state_dir_of(settings.state_dir), create=True)
    else:
        target = existing_workspace(settings, workspace, None)
    transcript = TranscriptStream(file, str(getattr(file, "name", "<stdin>")), Listing(session_key))
    session = capture_transcript(target, transcript, settings)
    report = AgentReport(target.agent)
    report.count(session)
    progress = Progress(as_json=as_json)
    progress.tell(session)
    progress.tell(report)
    progress.finish()


@click.command()
@options.memory
@click.option("--drain-only", is_flag=True, help="Only move the inbox into the store.")
@options.quiet
@options.as_json
def consolidate(
    workspace: str | None, agent_id: str | None, drain_only: bool, quiet: bool, as_json: bool, **flags: str | None
) -> None:
    """Make captured turns recallable, merge repeats, and tidy the store."""
    settings = load_settings(**flags)
    results, exit_code = {}, 0
    for target in existing_workspaces(settings, workspace, agent_id):
        try:
            target.check_key()
            if drain_only:
                results[target] = {"stored": pipeline.drain(target, settings, wait=False)}
            else:
                results[target] = pipeline.consolidate(target, settings)
        except ThroughlineError as error:
            if error.exit_code or not quiet:
                warn(f"[{target.agent}] {'error: ' * bool(error.exit_code)}{error}")
            exit_code = max(exit_code, error.exit_code)
    if as_json:
        say_json([{"agent": target.agent} | counts for target, counts in results.items()])
    elif not quiet:
        for target, counts in results.items():
            say(f"[{target.agent}] {', '.join(f'{count} {what}' for what, count in counts.items())}")
    click.get_current_context().exit(exit_code)
