"""Show what a command is about to change, ask, and say how it ended."""

import sys
from collections.abc import Iterable, Sequence

import click

from throughline.cli.output import report, say


class Proposal:
    def __init__(self, *, dry_run: bool, yes: bool, as_json: bool) -> None:
        self._dry_run, self._as_json = dry_run, as_json
        self._plan: Sequence[str] = ()
        self.may_ask = sys.stdin.isatty() and not (yes or dry_run or as_json)

    def accepted(self, plan: Sequence[str], *, default: bool = True) -> bool:
        """Return whether to carry the plan out. A refusal ends the command."""
        self._plan = plan
        if not self._as_json:
            for line in plan:
                say(f"- {line}")
        if plan and self.may_ask:
            click.confirm("Go ahead?", default=default, abort=True, err=True)
        return not self._dry_run

    def conclude(self, done: Iterable[str], **result: object) -> None:
        lines = ["dry run: nothing was changed"] if self._dry_run else done
        report({"plan": self._plan, "applied": not self._dry_run, **result}, self._as_json, lines)
