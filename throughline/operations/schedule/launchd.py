"""The schedule as two launchd agents."""

import os
import plistlib
import time

from throughline.config import absolute
from throughline.operations.schedule.jobs import HOUR, JOBS, MINUTE, MINUTES, Launch
from throughline.operations.schedule.machine import call, delete, require, write_files


def folder() -> str:
    return absolute("~/Library/LaunchAgents")


def install(launch: Launch) -> None:
    log = absolute("~/Library/Logs/throughline.log")
    os.makedirs(os.path.dirname(log), exist_ok=True)
    remove()  # launchd keeps the definition that it first loaded
    jobs = render(launch, log)
    write_files(folder(), jobs)
    for name in jobs:
        load = ("launchctl", "bootstrap", f"gui/{os.getuid()}", os.path.join(folder(), name))
        if call(*load).returncode:
            time.sleep(1)  # bootout returns before a running job has gone
            require(*load, remedy="log in to this Mac's desktop as this user, and run again")


def remove() -> None:
    for job in JOBS:
        call("launchctl", "bootout", f"gui/{os.getuid()}/throughline.{job}")  # fails if it is not loaded
        delete(os.path.join(folder(), f"throughline.{job}.plist"))


def render(launch: Launch, log: str) -> dict[str, str]:
    """Return each job's property list by its file name."""
    times: dict[str, dict[str, object]] = {
        "run": {"StartInterval": MINUTES * 60, "RunAtLoad": True},
        "consolidate": {"StartCalendarInterval": {"Hour": HOUR, "Minute": MINUTE}},
    }
    return {
        f"throughline.{job}.plist": plistlib.dumps(
            {
                "Label": f"throughline.{job}",
                "ProgramArguments": launch.command(job),
                "EnvironmentVariables": dict(launch.environment),
                **times[job],
                "ProcessType": "Background",
                "Umask": 0o077,
                "StandardOutPath": log,
                "StandardErrorPath": log,
            },
            sort_keys=False,
        ).decode()
        for job in JOBS
    }
