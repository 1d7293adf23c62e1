"""Run jobs in child processes, and pass on what they report as it comes."""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from throughline.errors import ThroughlineError

Job = Callable[[Callable[[Any], None]], None]  # given the function to report with
_GATHERING = 0.05  # seconds for which reports are gathered, as sending each costs more than a small session does


def side_by_side(jobs: Sequence[Job], workers: int) -> Iterator[Any]:
    """A pool's workers would outlive a killed parent. These end with it.

    All are forked before the first report, so none inherits a lock or a connection that the caller opens.
    """
    context = multiprocessing.get_context("fork")
    waiting = iter(range(len(jobs)))
    running: dict[Any, BaseProcess] = {}
    died = 0
    try:
        for _ in range(min(workers, len(jobs))):
            ours, theirs = context.Pipe()
            running[ours] = context.Process(target=_work, args=(jobs, theirs))
            running[ours].start()
            theirs.close()
            ours.send(next(waiting))
        while running:
            ready: Any
            for ready in wait(list(running)):
                try:
                    reports, finished = ready.recv()
                except (EOFError, OSError):
                    process = running.pop(ready)
                    process.join()
                    ready.close()
                    died += process.exitcode != 0
                    continue
                if finished:
                    with suppress(ConnectionError):  # its end is noticed in the next round
                        ready.send(next(waiting, None))
                yield from reports
    finally:
        for process in running.values():
            process.terminate()
            process.join()
    if died:
        raise ThroughlineError(f"{died} of the backfill's processes ended early: run it again, and it resumes")


def _work(jobs: Sequence[Job], parent: Connection) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    reports: list[Any] = []
    sent_at = 0.0

    def send(*, finished: bool) -> None:
        nonlocal sent_at
        parent.send((reports, finished))
        reports.clear()
        sent_at = time.monotonic()

    def gather(report: Any) -> None:
        reports.append(report)
        if time.monotonic() - sent_at > _GATHERING:
            send(finished=False)

    with suppress(ConnectionError, EOFError, KeyboardInterrupt):
        for number in iter(parent.recv, None):
            jobs[number](gather)
            send(finished=True)


def _end_with_parent() -> None:
    """At once, so that the next run does not leave its work to a process whose reports nobody takes."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
