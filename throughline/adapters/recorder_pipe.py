"""The recorder's end of the plugin's pipe: one hook a line in, and nothing out."""

import signal
import sys
import time
from queue import Empty, Queue
from threading import Event, Thread

from throughline.model import Json
from throughline.operations.recording import Recording
from throughline.sources.entries import decode_leniently

_TICK_SECONDS = 0.5
_READ_AHEAD = 8  # lines; the plugin holds the rest, and bounds it


def serve(recording: Recording) -> None:
    """Runs until the gateway closes the pipe. After a signal it first takes what is on its way."""
    lines: Queue[bytes] = Queue(_READ_AHEAD)
    stopping = Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: stopping.set())
    Thread(target=_read, args=(lines,), daemon=True).start()
    ticked = time.monotonic()
    while True:
        try:
            if not (line := lines.get(timeout=_TICK_SECONDS)):
                break
            if decoded := _decoded(line):
                recording.take(decoded, len(line))
        except Empty:
            if stopping.is_set():
                break
        if time.monotonic() - ticked >= _TICK_SECONDS:
            recording.tick()
            ticked = time.monotonic()
    recording.tick(closing=True)


def _read(lines: Queue[bytes]) -> None:
    # Not sys.stdin, whose lock this thread would hold while the interpreter exits.
    with open(sys.stdin.fileno(), "rb", 1 << 16, closefd=False) as pipe:
        for line in pipe:
            lines.put(line)
    lines.put(b"")


def _decoded(line: bytes) -> Json | None:
    """JavaScript writes half a surrogate pair as it is, and a gateway that is killed leaves half a line."""
    try:
        found = decode_leniently(line)
    except ValueError:
        return None
    return found if isinstance(found, dict) and isinstance(found.get("caller"), dict) else None
