"""The schedule as systemd timers, each with a sandboxed service."""

import os
import re

from throughline.config import absolute
from throughline.errors import ThroughlineError
from throughline.operations.schedule.jobs import HOUR, JOBS, MINUTE, MINUTES, Launch, needs_no_quotes
from throughline.operations.schedule.machine import call, delete, require, write_files

_TIMERS = [f"throughline-{job}.timer" for job in JOBS]

# A user manager can apply these everywhere. Options that mount need a user namespace, which many systems deny.
_SANDBOX = """\
UMask=0077
NoNewPrivileges=yes
LockPersonality=yes
RestrictNamespaces=yes
RestrictRealtime=yes
RestrictSUIDSGID=yes
SystemCallArchitectures=native
SystemCallFilter=@system-service
SystemCallErrorNumber=EPERM
"""
_USER_SANDBOX = """\
# The network serves only the one download of a model for search by meaning.
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6
"""
_SYSTEM_SANDBOX = """\
# The instance is OpenClaw's own user: no other can open a live database's -wal and -shm files.
User=%i
ProtectSystem=strict
ProtectHome=read-only
ReadWritePaths=/home/%i/.local/share/throughline
CapabilityBoundingSet=
PrivateDevices=yes
PrivateNetwork=yes
PrivateTmp=yes
ProtectClock=yes
ProtectControlGroups=yes
ProtectHostname=yes
ProtectKernelLogs=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
ProtectProc=invisible
RestrictAddressFamilies=AF_UNIX
"""


def answers() -> bool:
    """Whether this user has a manager running."""
    try:
        return call("systemctl", "--user", "show-environment").returncode == 0
    except ThroughlineError:
        return False


def folder() -> str:
    return absolute(os.path.join(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "systemd", "user"))


def install(launch: Launch) -> None:
    write_files(folder(), render(launch))
    _systemctl("daemon-reload")
    _systemctl("enable", "--now", *_TIMERS)


def remove(*, tell_manager: bool) -> None:
    timers = [timer for timer in _TIMERS if os.path.exists(os.path.join(folder(), timer))]
    if timers and tell_manager:
        _systemctl("disable", "--now", *timers)
    for job in JOBS:
        for name in ("throughline-{}.service", "throughline-{}.timer", "timers.target.wants/throughline-{}.timer"):
            delete(os.path.join(folder(), name.format(job)))
    if timers and tell_manager:
        _systemctl("daemon-reload")


def render(launch: Launch, *, system: bool = False) -> dict[str, str]:
    """Return each unit's text by its file name. System units are templates, whose instance is a user."""
    template, instance = ("@", "@%i") if system else ("", "")
    variables = "".join(f"Environment={_quoted(f'{name}={value}')}\n" for name, value in launch.environment.items())
    times = {"run": f"*:0/{MINUTES}", "consolidate": f"{HOUR:02}:{MINUTE:02}"}
    units = {}
    for job, purpose in JOBS.items():
        head = f"[Unit]\nDescription=Throughline: {purpose}\n"
        # After a sleep both timers fire at once, and a consolidate that finds the lock taken waits a day.
        order = f"After=throughline-run{instance}.service\n" if job == "consolidate" else ""
        units[f"throughline-{job}{template}.service"] = (
            f"{head}{order}\n[Service]\nType=oneshot\nExecStart={_exec_start(launch.command(job))}\n{variables}"
            f"TimeoutStartSec=1h\nNice=10\n{_SANDBOX}{_SYSTEM_SANDBOX if system else _USER_SANDBOX}"
        )
        units[f"throughline-{job}{template}.timer"] = (
            f"{head}\n[Timer]\nOnCalendar={times[job]}\nPersistent=true\n\n[Install]\nWantedBy=timers.target\n"
        )
    return units


def _quoted(word: str) -> str:
    if needs_no_quotes(word):
        return word.replace("~", "%h")
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _exec_start(command: list[str]) -> str:
    if re.search(r"""["'\\$]""", command[0]):  # systemd takes these in an argument, but not in a program's path
        command = ["/bin/sh", "-c", 'exec "$0" "$@"', *command]
    return " ".join(_quoted(word.replace("$", "$$")) for word in command)


def _systemctl(*arguments: str) -> None:
    require("systemctl", "--user", *arguments, remedy="see `journalctl --user -e`, and run again")
