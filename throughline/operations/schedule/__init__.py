"""Schedule `run` and the daily `consolidate` with launchd, systemd or cron.

The files in cron/, deploy/systemd/ and deploy/launchd/ are rendered here too: `python -m tests.test_deploy`.
"""

import os
import shutil
import sys

from throughline.config import Settings
from throughline.errors import ThroughlineError
from throughline.operations.schedule import cron, launchd, systemd
from throughline.operations.schedule.jobs import HOUR, MINUTE, MINUTES, this_installation


def describe() -> str:
    """Say in one line what `install` would do on this machine."""
    times = f"`run` every {MINUTES} minutes and `consolidate` daily at {HOUR:02}:{MINUTE:02}"
    return {
        "launchd": f"launchd: two jobs in {launchd.folder()}, {times}",
        "systemd": f"systemd: two user timers in {systemd.folder()}, {times}; "
        "they stop at logout unless lingering is on (`loginctl enable-linger`)",
        "cron": f"cron: two lines in your crontab, {times}",
        "": "no scheduler: install cron, or keep `throughline watch` running",
    }[_scheduler()]


def install(settings: Settings, state_dir: str) -> None:
    """Install the schedule in place of any earlier one."""
    scheduler = _scheduler()
    if not scheduler:
        raise ThroughlineError(
            "no systemd user manager answers and there is no `crontab`: "
            "install cron, or keep `throughline watch` running"
        )
    launch = this_installation(settings, state_dir)
    os.makedirs(settings.config_dir, mode=0o700, exist_ok=True)  # once it is named, it must exist
    {"launchd": launchd.install, "systemd": systemd.install, "cron": cron.install}[scheduler](launch)
    if scheduler != "systemd":
        systemd.remove(tell_manager=False)
    if scheduler != "cron":
        cron.remove_strays()


def remove() -> None:
    """Remove the schedule, whichever scheduler holds it. Having none is no error."""
    scheduler = _scheduler()
    if scheduler == "launchd":
        launchd.remove()
    systemd.remove(tell_manager=scheduler == "systemd")
    if scheduler == "cron":
        cron.remove()
    else:
        cron.remove_strays()


def _scheduler() -> str:
    if sys.platform == "darwin":
        return "launchd"
    if systemd.answers():
        return "systemd"
    return "cron" if shutil.which("crontab") else ""
