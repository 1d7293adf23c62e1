"""What the long-lived commands tell on standard error."""

import logging
from typing import Any

import orjson

from throughline import times
from throughline.cli.output import warn
from throughline.operations.resident import Report
from throughline.pipeline.reports import AgentReport


class Log(logging.Handler):
    """Tells a failure once while it lasts, however many runs meet it."""

    def __init__(self, *, as_json: bool = False, verbose: bool = False) -> None:
        super().__init__(logging.ERROR)
        self._as_json, self._verbose = as_json, verbose
        self._failing: dict[str, set[str]] = {}

    def tell(self, report: Report) -> None:
        if not isinstance(report, AgentReport):
            if report.warning:
                self.write("warning", report.warning, agent=report.agent)
            return
        failures = {*report.problems, *report.failures}
        for failure in sorted(failures - self._failing.get(report.agent, set())):
            self.write("error", failure, agent=report.agent)
        self._failing[report.agent] = failures
        if self._verbose and (report.captured or report.stored):
            counts = {"captured": report.captured, "stored": report.stored, "waiting": report.waiting}
            self.write(
                "info", ", ".join(f"{count} {name}" for name, count in counts.items()), agent=report.agent, **counts
            )

    def emit(self, record: logging.LogRecord) -> None:
        """The scheduler reports here what a run did not expect."""
        self.write("error", repr(record.exc_info[1]) if record.exc_info else record.getMessage())

    def write(self, level: str, message: str, **fields: Any) -> None:
        if self._as_json:
            entry = {"time": times.to_iso(times.now()), "level": level, "message": message, **fields}
            warn(orjson.dumps(entry).decode())
        else:
            warn(f"[{fields.get('agent', 'throughline')}] {f'{level}: ' * (level != 'info')}{message}")
