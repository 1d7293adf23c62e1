"""forget, export, import and join."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import IO, Any

import click

from throughline.cli import options
from throughline.cli.output import say, say_json, say_memory, warn
from throughline.config import load_settings
from throughline.errors import UsageError
from throughline.operations.workspaces import existing_workspace
from throughline.recall.showing import to_json

_PREVIEWED = 20


@click.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--matching", metavar="TEXT", help="Memories that hold this text, whatever its case.")
@click.option("--session", metavar="ID", help="A session, by its id or the first six characters.")
@click.option("--conversation", metavar="KEY", help="Every session of this session key.")
@click.option("--person", metavar="CHANNEL:ID", help="All that was said or sent to a person, in groups too.")
@click.option("--secrets", is_flag=True, help="Forget no memory, but mask what the present secret rules find.")
@click.option("--yes", "-y", is_flag=True, help="Do it. Without this or a terminal, only the preview is shown.")
@options.memory
@options.as_json
def forget(workspace: str | None, agent_id: str | None, secrets: bool, yes: bool, as_json: bool, **given: Any) -> None:
    """Erase memories for good. Several conditions must all be met."""
    from throughline.operations.forgetting import Forgetting
    from throughline.operations.forgetting.selecting import Request

    request = Request(**{name: given.pop(name) for name in Request._fields})
    if secrets and request != Request(()):
        raise UsageError("--secrets goes over the whole memory: give it by itself")
    settings = load_settings(**given)
    found = existing_workspace(settings, workspace, agent_id)
    forgetting, verb = Forgetting(found, settings), "masked" if secrets else "forgotten"
    erase = forgetting.mask_secrets if secrets else partial(forgetting.forget, request)
    if not yes:
        preview, runs, _ = erase(apply=False)
        shown = [to_json(memory, found.agent, whole=True) for memory in (preview if as_json else preview[-_PREVIEWED:])]
        if as_json:
            say_json({"applied": False, "count": len(preview), "memories": shown, "runs": runs})
            return
        for memory in shown:
            say_memory(memory, found.zone(settings), found.agent)
        say(f"{len(preview)} would be {verb}" + f", the last {_PREVIEWED} of them shown" * (len(preview) > _PREVIEWED))
        _say_runs(runs, f"would be {verb}")
        if not (sys.stdin.isatty() and click.confirm("This cannot be undone. Go ahead?", err=True)):
            warn(f"nothing was {verb}: add --yes to do it")
            return
    memories, runs, warnings = erase(apply=True)
    for warning in warnings:
        warn(warning)
    if as_json:
        say_json({"applied": True, "count": len(memories), "ids": [memory.id for memory in memories], "runs": runs})
    else:
        say(f"{len(memories)} {verb}")
        _say_runs(runs, verb)


def _say_runs(runs: Sequence[str], verb: str) -> None:
    if runs:
        listed = " ".join([*["…"] * (len(runs) > _PREVIEWED), *runs[-_PREVIEWED:]])
        say(f"{len(runs)} recorded {'run' if len(runs) == 1 else 'runs'} {verb}: {listed}")


@click.command()
@options.memory
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
def export(workspace: str | None, agent_id: str | None, **flags: Any) -> None:
    """Print every memory as JSON Lines, which import can read."""
    from throughline.operations import transfer

    for line in transfer.export(existing_workspace(load_settings(**flags), workspace, agent_id)):
        say_json(line, flush=False)


@click.command("import")
@click.argument("file", type=click.File("rb"), default="-")
@click.option("--key", type=click.Path(exists=True, dir_okay=False), help="The exported workspace's hashing.key.")
@options.memory
@options.as_json
def import_(
    file: IO[bytes], key: str | None, workspace: str | None, agent_id: str | None, as_json: bool, **flags: Any
) -> None:
    """Add what export wrote to a workspace with the same hashing key."""
    from throughline.operations import transfer

    target, added = transfer.import_lines(file, load_settings(**flags), workspace, agent_id, key)
    if as_json:
        say_json({"agent": target.agent, "workspace": target.path, "imported": added})
    else:
        say(f"[{target.agent}] {added} imported into {target.path}")


@click.command()
@click.option("--key", "key_file", metavar="FILE", help="The hashing key that the gateways share.  [default: key_file]")
@options.places
@options.as_json
def join(as_json: bool, **flags: Any) -> None:
    """Make a workspace for each agent on a shared PostgreSQL server."""
    from throughline.operations import joining

    joined, others = joining.join(load_settings(**flags))
    for agent in others:
        warn(f"[{agent}] left out, as it has another hashing key: join again with that one")
    if as_json:
        say_json([{"agent": workspace.agent, "workspace": workspace.path} for workspace in joined])
    else:
        for workspace in joined:
            say(f"[{workspace.agent}] joined in {workspace.path}")
