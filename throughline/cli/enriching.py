"""context and describe."""

import sys
from typing import Any

import click

from throughline.cli import options
from throughline.cli.output import report, say, say_json
from throughline.cli.reading import opened
from throughline.config import load_settings
from throughline.recall.enrichment import enrich
from throughline.recall.hosts import HOSTS


@click.command()
@click.argument("prompt", nargs=-1, required=True)
@options.reader
@click.option("--host", type=click.Choice(HOSTS), help="Leave out what this host injects by itself.")
@click.option("--budget", type=click.IntRange(0), metavar="N", help="At most N characters.  [default: 2400]")
@click.option("--providers", metavar="NAME,...", help="Of identity, routing, skills, tools, tasks and memory.")
@options.as_json
def context(
    prompt: tuple[str, ...], host: str | None, budget: int | None, providers: str | None, as_json: bool, **who: Any
) -> None:
    """Print what would be added to a prompt. With - as the PROMPT, it is read from standard input."""
    settings = load_settings(who["config_dir"], context_budget=budget, context_providers=providers)
    message = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if prompt == ("-",) else " ".join(prompt)
    enrichment = enrich(opened(**who), settings, message, host)
    report(enrichment._asdict(), as_json, enrichment.text.splitlines())


@click.command()
@options.reader
@options.as_json
def describe(as_json: bool, **who: Any) -> None:
    """Say what the store is, and how much of it a reader can see."""
    library = opened(**who)
    if as_json:
        store = library.workspace.manifest["store"]
        say_json({"agent": library.agent, "store": store, "visible": library.count(), "text": library.describe()})
    else:
        say(library.describe())
