"""The command line. Commands parse, call and print; each is imported only when it runs."""

import gc
from importlib import import_module
from keyword import iskeyword
from typing import Any

import click

from throughline.cli.output import warn
from throughline.errors import ThroughlineError, explained

_MODULES = {
    "run": "capturing",
    "backfill": "capturing",
    "capture": "capturing",
    "capture-session": "storing",
    "consolidate": "storing",
    "recall": "reading",
    "recent": "reading",
    "actions": "reading",
    "context": "enriching",
    "describe": "enriching",
    "remember": "writing",
    "commitments": "writing",
    "forget": "keeping",
    "export": "keeping",
    "import": "keeping",
    "join": "keeping",
    "setup": "managing",
    "doctor": "managing",
    "status": "managing",
    "watch": "serving",
    "mcp": "serving",
    "bridge": "serving",
    "hook": "claude_code",
    "timeline": "timeline",
    "sync": "syncing",
    "control": "controlling",
    "memory": "mirroring",
    "runs": "runs",
    "recorder": "runs",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        name = cmd_name.replace("-", "_") + "_" * iskeyword(cmd_name)
        command: click.Command = getattr(import_module(f"{__name__}.{_MODULES[cmd_name]}"), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except (ThroughlineError, OSError) as error:
            failure = explained(error)
            warn(f"error: {failure}" if failure.exit_code else str(failure))
            ctx.exit(failure.exit_code)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="openclaw-throughline", prog_name="throughline")
def throughline() -> None:
    """Remember what an OpenClaw agent said and did, across its chats, cron jobs and heartbeats."""


def main() -> None:
    # Records hold no cycles, so collecting often, and again at exit, is a tenth of a run spent for nothing.
    gc.set_threshold(200_000)
    try:
        throughline(prog_name="throughline")
    finally:
        gc.freeze()
