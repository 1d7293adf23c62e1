"""Capture on a schedule until told to stop, and publish metrics."""

import os
import signal
import threading
from datetime import UTC, datetime

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from throughline import times
from throughline.config import absolute
from throughline.errors import UsageError
from throughline.files import write_whole
from throughline.operations import health
from throughline.operations.resident import Resident
from throughline.workspace import Workspace

_METRICS = {
    "lag_seconds": "Time since capture last had everything.",
    "backlog_sessions": "Sessions that a budget left for later runs.",
    "backlog_inbox_batches": "Captured batches that are not yet in the store.",
    "failures": "Failures in the last run.",
    "last_run_timestamp_seconds": "When the last run ended.",
    "workspace_bytes": "The size of the workspace.",
}


def watch(resident: Resident, interval: str, metrics_file: str | None) -> None:
    """Returns after SIGTERM or SIGINT, once the run under way has ended."""
    if not (length := times.length_of(interval + "s" * interval[-1:].isdigit())) or length > times.DAY:
        raise UsageError(f"--interval {interval} is no span of up to a day: write 30s or 5m")
    if metrics_file:
        _check_writable(metrics_file := absolute(metrics_file))
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    scheduler = BackgroundScheduler(executors={"default": ThreadPoolExecutor(1)}, timezone=UTC)
    scheduler.add_job(
        tick,
        "interval",
        (resident, metrics_file),
        seconds=length / 1000,
        next_run_time=datetime.now(UTC),
        max_instances=1,
        coalesce=True,
        misfire_grace_time=None,
    )
    scheduler.start()
    stop.wait()
    scheduler.shutdown()


def _check_writable(metrics_file: str) -> None:
    if not os.access(os.path.dirname(metrics_file), os.W_OK):
        raise UsageError(f"cannot write {metrics_file}: create its folder, and give it to this user")
    if os.path.isdir(metrics_file):
        raise UsageError(f"{metrics_file} is a folder: name a file in it, such as throughline.prom")


def tick(resident: Resident, metrics_file: str | None) -> None:
    workspaces = resident.tick()
    if metrics_file:
        write_whole(metrics_file, metrics(workspaces).encode(), durable=False)
        os.chmod(metrics_file, 0o644)  # for the node exporter, which is another user


def metrics(workspaces: list[Workspace]) -> str:
    """Return Prometheus's text format. An agent's id needs no escaping."""
    samples: dict[str, list[str]] = {name: [] for name in _METRICS}
    for workspace in workspaces:
        status = health.status_of(workspace, 0, counts=False)
        ran_at = health.last_run(workspace).get("ran_at", times.now()) // 1000
        lag = "+Inf" if status["lag_seconds"] is None else status["lag_seconds"]
        values = (lag, *status["backlog"].values(), len(status["failures"]), ran_at, status["bytes"])
        for name, value in zip(_METRICS, values, strict=True):
            samples[name].append(f'throughline_{name}{{agent="{workspace.agent}"}} {value}\n')
    return "".join(
        f"# HELP throughline_{name} {meaning}\n# TYPE throughline_{name} gauge\n{''.join(samples[name])}"
        for name, meaning in _METRICS.items()
    )
