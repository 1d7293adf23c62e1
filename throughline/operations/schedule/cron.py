"""The schedule as two marked lines in the user's crontab."""

import re
from contextlib import suppress

from throughline.errors import ThroughlineError
from throughline.operations.schedule.jobs import HOUR, JOBS, MINUTE, MINUTES, Launch, needs_no_quotes
from throughline.operations.schedule.machine import call, failure, require

_MARK = "# throughline-schedule"


def install(launch: Launch) -> None:
    _replace_our_lines(render(launch))


def remove() -> None:
    _replace_our_lines("")


def remove_strays() -> None:
    """Lines may be left from a time when cron was the choice; but cron may as well be absent or denied."""
    with suppress(ThroughlineError):
        remove()


def render(launch: Launch) -> str:
    variables = [f"{name}={_quoted(value)}" for name, value in launch.environment.items()]
    times = {"run": f"*/{MINUTES} * * * *", "consolidate": f"{MINUTE} {HOUR} * * *"}
    return "".join(" ".join([times[job], *variables, *map(_quoted, launch.command(job)), _MARK]) + "\n" for job in JOBS)


def _quoted(word: str) -> str:
    if needs_no_quotes(word):
        return word
    # Cron ends a command at a bare %, and some crons halve two backslashes. These forms mean the same to all.
    escapes: dict[str, str | int | None] = {"'": r"'\''", "%": r"'\%'", "\\": r"\''"}
    return f"'{word.translate(str.maketrans(escapes))}'"


def _replace_our_lines(ours: str) -> None:
    listing = call("crontab", "-l")
    # Any other failure, taken for an empty table, would erase the user's lines.
    if listing.returncode and not re.search(rb"no crontab for|can't open .*No such file", listing.stderr):
        raise failure(listing, "check that you may use cron (cron.allow, cron.deny)")
    before = b"" if listing.returncode else listing.stdout
    theirs = re.sub(rb"(?m)^.* " + re.escape(_MARK.encode()) + rb"[ \t]*$\n?", b"", before)
    if ours and theirs and not theirs.endswith(b"\n"):
        theirs += b"\n"
    if (after := theirs + ours.encode()) != before:
        require("crontab", "-", stdin=after, remedy="your crontab is unchanged; check it with `crontab -e`")
