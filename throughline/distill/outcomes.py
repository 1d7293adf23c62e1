"""Read from a tool's result what really happened. `isError` alone misses a refused send and a failed command."""

import orjson

from throughline.model import Json
from throughline.sources.entries import text_of
from throughline.sources.prompts import UNTRUSTED_FENCE

_NOT_DONE = frozenset({
    "aborted", "approval-pending", "approval-unavailable", "blocked", "bounced", "cancelled", "delivery_queued",
    "denied", "dry_run", "error", "failed", "failure", "forbidden", "incomplete", "killed", "partial_failed",
    "refused", "rejected", "skipped", "suppressed", "timed_out", "timeout", "unknown",
})  # fmt: skip
_MAX_REPORT = 4096  # longer text is a tool's output, not its report


def reports_of(result: Json) -> list[Json]:
    """Return the objects in which a result may state its outcome."""
    details = result.get("details")
    reports = [details] if type(details) is dict else []
    if not reports or "exitCode" not in reports[0]:  # a command's output says nothing about the command
        text = text_of(result.get("content"))
        if text.startswith("{") and len(text) <= _MAX_REPORT:
            try:
                reports.append(orjson.loads(text))
            except ValueError:
                return reports
        elif text.startswith(("Error:", "ERROR:", "Error executing tool", "MCP error", "Failed to ")):
            reports.append({"ok": False})
    if not reports:
        return reports
    inner = (report.get(key) for report in reports for key in ("structuredContent", "result", "payload"))
    return reports + [report for report in inner if type(report) is dict]


def succeeded(result: Json, reports: list[Json]) -> bool:
    return not (result.get("isError") or any(map(has_failed, reports)))


def has_failed(report: Json) -> bool:
    get = report.get
    return (
        any(get(key) is False for key in ("ok", "success", "successful", "delivered", "sent"))
        or any(str(get(key)).lower() in _NOT_DONE for key in ("status", "deliveryStatus", "messageId"))
        or any(get(key) for key in ("error", "dryRun", "exitCode", "exitSignal", "timedOut"))
    )


def never_ran(result: Json) -> bool:
    """OpenClaw makes up a result for a call that an abort left without one."""
    return bool(result.get("isError")) and text_of(result.get("content")).startswith("[openclaw] missing tool result")


def came_from_outside(result: Json) -> bool:
    details = result.get("details")
    if type(details) is dict and ("externalContent" in details or "mcpServer" in details):
        return True
    return UNTRUSTED_FENCE in text_of(result.get("content"))[:_MAX_REPORT]
