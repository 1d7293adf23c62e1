"""Options that several commands share."""

from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Any], Any]


def together(*options: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
quiet = click.option("--quiet", "-q", is_flag=True, help="Print only failures.")
dry_run = click.option("--dry-run", is_flag=True, help="Show the plan and change nothing.")
yes = click.option("--yes", "-y", is_flag=True, help="Ask nothing. This is the default without a terminal.")
openclaw = click.option("--openclaw", "program", metavar="PATH", help="OpenClaw's command.  [default: from PATH]")
places = together(
    click.option("--state-dir", metavar="DIR", help="OpenClaw's state directory.  [default: as OpenClaw finds it]"),
    click.option(
        "--config-dir", metavar="DIR", help="Holds the settings, rules and policy.  [default: ~/.config/throughline]"
    ),
)
memory = together(
    click.option("-w", "--workspace", metavar="DIR", help="The folder that holds an agent's memory."),
    click.option("--agent-id", metavar="ID", help="The agent, whose memory is in its default folder."),
    places,
)
capture = together(
    click.option(
        "--agent", "agents", metavar="ID[=DIR]", multiple=True, help="Capture this agent, into DIR.  [default: all]"
    ),
    memory,
    click.option("--since", metavar="WHEN", help="How far back the first run looks.  [default: 26h]"),
    click.option("--max-sessions", type=int, metavar="N", help="Sessions per agent and run.  [default: 50]"),
    click.option("--max-messages", type=int, metavar="N", help="Messages per agent and run.  [default: 400]"),
    quiet,
)
reader = together(
    memory,
    click.option("--as", "session_key", metavar="SESSION_KEY", help="Act as whoever reads in that session."),
    click.option("--sender", metavar="CHANNEL:ID", help="Who is writing there, which matters in a shared session."),
)
