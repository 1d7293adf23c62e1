"""Find the conversation that a flush is for. OpenClaw runs it on a nameless copy of that conversation's history."""

from collections.abc import Sequence
from contextlib import closing, suppress

from throughline import times
from throughline.errors import SourceError
from throughline.sources.agent import AgentSource
from throughline.sources.installation import Installation
from throughline.sources.transcript import Transcript

_CANDIDATES = 8


def source_of(installation: Installation, agent: str, history: Sequence[int]) -> str | None:
    """Return the key of the one session that holds messages of those times."""
    if not (marks := [str(at).encode() for at in history[-2:]]):
        return None
    now, last = times.now(), history[-1]
    with closing(AgentSource(installation, agent)) as source:
        # It was last written either by the end of that history, or by the message that waits for the flush.
        since = [one for one in source.transcripts().transcripts if one.modified >= last - times.MINUTE]
        likeliest = sorted(since, key=lambda one: min(abs(one.modified - last), abs(now - one.modified)))
        keys = {one.listing().key for one in likeliest[:_CANDIDATES] if _holds(one, set(marks))}
    return keys.pop() or None if len(keys) == 1 else None


def _holds(transcript: Transcript, marks: set[bytes]) -> bool:
    with suppress(SourceError):
        for _, entry in transcript.lines(0):
            if not (marks := {mark for mark in marks if mark not in entry}):
                return True
    return False
