"""Render docs/commands.md from the command line itself: `python -m tests.docs.command_reference`."""

import inspect
import re
from collections import Counter

import click

from tests.conftest import ROOT
from tests.docs.pages import anchor
from throughline.cli import throughline

PAGE = ROOT / "docs" / "commands.md"
_HEAD = """\
<!-- Written by `python -m tests.docs.command_reference` from the commands' own help. -->
# Commands

The [reference](reference.md) has the exit codes, the settings and the JSON output.
"""
_COMMON = 6  # an option that so many commands have is explained once


def subcommands(context):
    for name in context.command.list_commands(context) if isinstance(context.command, click.Group) else ():
        yield click.Context(context.command.get_command(context, name), context, name)


def root():
    return click.Context(throughline, info_name="throughline")


def commands(parent=None):
    """Yield the context of every public command, a group before its members."""
    for context in subcommands(parent or root()):
        if not context.command.hidden:
            yield context
            yield from commands(context)


def render():
    uses = Counter(option for context in commands() for option in _options(context))
    # Of two options that look alike, only one can be named without its explanation.
    common = dict(reversed([option for option, count in uses.most_common() if count >= _COMMON]))
    index = [
        (f"[`{_name(context)}`](#{anchor(_name(context))})", _cell(context.command.get_short_help_str(200)))
        for context in commands()
    ]
    parts = [
        _HEAD,
        _table("Command", index),
        "## Common options\n",
        _option_table(o for o in uses if o in common.items()),
    ]
    for context in commands():
        usage = " ".join([context.command_path, *context.command.collect_usage_pieces(context)])
        parts += [f"{'#' * (2 if context.parent.parent is None else 3)} {_name(context)}\n", f"```\n{usage}\n```\n"]
        parts.append(_text(inspect.cleandoc(context.command.help).replace("\b\n", "")) + "\n")
        if own := [option for option in _options(context) if option not in common.items()]:
            parts.append(_option_table(own))
        if shared := [re.search(r"--[\w-]+", option[0])[0] for option in _options(context) if option not in own]:
            parts.append(f"[Common options](#common-options): {', '.join(f'`{name}`' for name in shared)}\n")
    return "\n".join(parts)


def _name(context):
    return context.command_path.removeprefix("throughline ")


def _options(context):
    options = [parameter for parameter in context.command.params if isinstance(parameter, click.Option)]
    return list(filter(None, (option.get_help_record(context) for option in options)))


def _option_table(options):
    return _table("Option", [(f"`{_cell(usage)}`", _cell(_text(effect))) for usage, effect in options])


def _table(subject, rows):
    return f"| {subject} | Does |\n|---|---|\n" + "".join(f"| {name} | {effect} |\n" for name, effect in rows)


def _text(text):
    return text.replace("<", "&lt;")


def _cell(text):
    return " ".join(text.split()).replace("|", r"\|")


if __name__ == "__main__":
    PAGE.write_text(render())
