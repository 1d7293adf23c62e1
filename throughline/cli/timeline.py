"""timeline."""

from typing import Any

import click

from throughline.cli import options
from throughline.cli.reading import opened
from throughline.errors import UsageError


@click.command()
@options.reader
@click.option("--since", metavar="WHEN", default="30d", help="From this time on: 7d or 2026-05-31.  [default: 30d]")
@click.option("-o", "--output", metavar="FILE", default="-", help="Write it here, with mode 0600.  [default: stdout]")
@click.option("--runs", "with_runs", is_flag=True, help="List the recorded runs too, with prompts and tool results.")
def timeline(since: str, output: str, with_runs: bool, **who: Any) -> None:
    """Make one HTML page of what the agent did, by day and kind."""
    from throughline.adapters.timeline.page import MAX_RUNS, render
    from throughline.adapters.timeline.saving import save

    if with_runs and (who["session_key"], who["sender"]) != (None, None):
        raise UsageError("recorded runs are for the operator alone: leave out --runs, or --as and --sender")
    library, runs = opened(**who), None
    if with_runs:
        from throughline.cli.runs import opened_archive
        from throughline.recorder.listing import Wanted, whole_runs

        archive, _ = opened_archive(**{name: who[name] for name in who.keys() - {"session_key", "sender"}})
        runs = whole_runs(archive, Wanted(MAX_RUNS, since), library.zone)
    save(output, render(library, since, runs))
