"""Read one transcript from its cursor, and distil what is new."""

from collections.abc import Iterable, Iterator
from itertools import chain

from throughline.distill.distiller import Distiller
from throughline.distill.overheard import Overheard
from throughline.model import Call, Reply
from throughline.pipeline.cursors import Cursor
from throughline.pipeline.intake import Intake
from throughline.pipeline.reports import SessionReport
from throughline.sources.entries import decode_leniently, message_of
from throughline.sources.messages import WRONG_SHAPE, Messages, header_of, line_at, mark_of
from throughline.sources.transcript import Line, Mark, Transcript
from throughline.sources.turns import TurnReader

_MAX_MARKS = 64


class SessionCapture:
    def __init__(self, intake: Intake, transcript: Transcript, before: Cursor, report: SessionReport) -> None:
        self._intake, self._transcript, self._before, self._report = intake, transcript, before, report
        self._overheard = intake.new_overheard()
        self._awaited_from: int | None = None  # the turn of a job whose delivery is not logged yet

    def read(self, horizon: int, budget: int | None) -> Cursor:
        """Return the new cursor. Whole turns are read until the budget of messages is spent."""
        transcript, before, report = self._transcript, self._before, self._report
        placed = before.place.conversation and not before.skipped and before.last
        cursor = before if placed else self._intake.placed(transcript, before)
        report.skipped, report.session = cursor.skipped, cursor.session or transcript.session
        if cursor.skipped:
            return cursor._replace(stamp=transcript.stamp, unfinished=False, floor=0)

        if cursor.place == before.place and before.floor <= horizon and self._positions_hold():
            lines, horizon = transcript.lines(cursor.start), 0
        else:
            lines, cursor = self._from_the_start(cursor)
        report.session = cursor.session or transcript.session
        messages = Messages(transcript, cursor.done)
        try:
            cursor = self._follow(messages, lines, cursor, horizon, budget)
        finally:
            self._intake.share(self._overheard)
        report.failure = messages.failure(before.unreadable)
        report.warning = messages.warning() if report.messages else None
        if messages.summaries:
            report.dropped["compaction summaries"] = messages.summaries
        return self._advanced(cursor, messages, horizon)

    def _positions_hold(self) -> bool:
        transcript, before = self._transcript, self._before
        if not before.last or not transcript.may_extend(before.stamp):
            return False
        unchanged = all(line_at(transcript, mark) is not None for mark in (before.last, *before.unreadable))
        return unchanged and listen_again(transcript, before.private, self._overheard)

    def _from_the_start(self, cursor: Cursor) -> tuple[Iterator[Line], Cursor]:
        cursor = cursor._replace(floor=0, start=0, done=-1, last=None, private=(), unreadable=())
        lines = self._transcript.lines(0)
        if (first := next((line for line in lines if line[1].strip()), None)) is None:
            return lines, cursor
        session, forked_at = header_of(first[1])
        return chain([first], lines), cursor._replace(session=cursor.session or session, forked_at=forked_at)

    def _follow(
        self, messages: Messages, lines: Iterable[Line], cursor: Cursor, horizon: int, budget: int | None
    ) -> Cursor:
        report, listen = self._report, self._overheard.listen
        reader = TurnReader(cursor.place, self._transcript.chat, report.dropped, cursor.start)
        distiller = self._intake.new_distiller(report, cursor.place, self._overheard)
        private, start, done, latest = dict(cursor.private), cursor.start, cursor.done, cursor.latest
        # What is read again, after a rewrite or for an awaited delivery, is not news and spends no budget.
        again = cursor.last is None or cursor.last[0] > done
        known_from, known_until = self._before.floor or 1, latest if again else 0
        for line, at, message in messages.read(lines):
            if message is None:
                reader.lose_track()
                continue
            try:
                position, at = line[0], at or reader.turn.at
                events = reader.feed(position, at, message)
                if budget is not None and report.messages >= budget and reader.resume_at == position:
                    report.cut_short = True
                    break
                start = reader.resume_at
                if listen(message):
                    private.update([mark_of(line)])
                if position <= done or 0 < at < horizon:
                    report.passed_over |= position > done
                    distiller.pass_over(events)
                    continue
                if news := not known_from <= at <= known_until:
                    report.messages += 1
                    report.kind, latest = reader.turn.kind, at if at > latest else latest
                for event in events:
                    self._distil(event, distiller, at < cursor.forked_at, news, start)
            except WRONG_SHAPE as error:
                messages.refuse(line, error)
                reader.lose_track()
        return cursor._replace(start=start, latest=latest, private=tuple(private.items())[-_MAX_MARKS:])

    def _distil(self, event: Reply | Call, distiller: Distiller, copied: bool, news: bool, turn_start: int) -> None:
        intake, report = self._intake, self._report
        if isinstance(event, Call):
            memories = distiller.actions(event, copied)
            if event.tool.endswith("sessions_spawn") and not copied:
                intake.note_spawn(event, distiller)
            report.actions += len(memories) * news
        else:
            delivered_to, awaited = (None, False) if copied else intake.deliveries.of(event, report.session)
            if awaited and self._awaited_from is None:
                self._awaited_from = turn_start
            memories, noise = distiller.lines(event, delivered_to, copied)
            if event.role != "mirror":
                intake.roster.note_answer(distiller.origin(event.turn, copied), event.at)
            report.lines += len(memories) * news
            report.candidates += (len(memories) + len(noise)) * news
            if event.role != "narration":
                memories += distiller.commitments(memories)
            if intake.dry_run and news:
                report.noise += [(reason, self._overheard.mask(text)) for reason, text in noise]
        if intake.dry_run:
            report.kept += memories if news else ()
        elif memories:
            intake.add(memories)

    def _advanced(self, cursor: Cursor, messages: Messages, horizon: int) -> Cursor:
        report = self._report
        if messages.last and messages.last[0] >= cursor.done:
            cursor = cursor._replace(done=messages.last[0], last=mark_of(messages.last))
        if self._awaited_from is not None:
            cursor = cursor._replace(start=self._awaited_from, done=self._awaited_from)
        return cursor._replace(
            stamp=self._transcript.stamp,
            session=report.session,
            unfinished=report.cut_short or self._awaited_from is not None,
            floor=horizon if report.passed_over else cursor.floor,
            unreadable=tuple(dict([*cursor.unreadable, *messages.faults]).items())[-_MAX_MARKS:],
        )


def listen_again(transcript: Transcript, marks: Iterable[Mark], overheard: Overheard) -> bool:
    """Learn the secrets of marked entries. Return False if one has changed."""
    for mark in marks:
        if (raw := line_at(transcript, mark)) is None:
            return False
        overheard.listen(message_of(decode_leniently(raw)) or {"role": ""})
    return True
