"""runs, and the plugin's recorder."""

import click


@click.group()
def runs() -> None:
    """Inspect, compare and replay recorded runs."""


@click.command(hidden=True)
def recorder() -> None:
    """Write down the runs that the OpenClaw plugin forwards."""
