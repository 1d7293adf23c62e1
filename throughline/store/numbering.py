"""A memory's number says where it stands, so that ranking needs nothing but the numbers from the index.

    | hour its thread began: 20 bits | serial: 19 | turn: 11 | line: 9 | flags: 4 |

A thread is a stretch of one origin: at most six hours of one speaker and kind in one session.
So numbers rise roughly with time, a time range is a range of numbers, and neighbouring turns differ by one.
"""

from throughline import times

FLAG_BITS, LINE_BITS, TURN_BITS, SERIAL_BITS = 4, 9, 11, 19
TURN_SHIFT = FLAG_BITS + LINE_BITS
THREAD_SHIFT = TURN_SHIFT + TURN_BITS
HOUR_SHIFT = THREAD_SHIFT + SERIAL_BITS
THREAD_HOURS = 6

ASKS, NAMES_A_TIME, ACTION = 1, 2, 4
DERIVED = 8  # a commitment that repeats part of a line
FLAGS = (1 << FLAG_BITS) - 1

# In SQL: the memory m is of the thread t.
IN_THREAD = f"m.number BETWEEN t.number << {THREAD_SHIFT} AND ((t.number + 1) << {THREAD_SHIFT}) - 1"

_LAST_HOUR = (1 << 20) - 1
_SLOTS = (1 << (TURN_BITS + LINE_BITS)) - (4 << LINE_BITS)  # a gap keeps one thread's end from the next one's start


class Thread:
    __slots__ = ("number", "slot", "turn")

    def __init__(self, number: int, slot: int = -1, turn: int = -1) -> None:
        self.number, self.slot, self.turn = number, slot, turn

    def take(self, at: int, turn: int) -> int | None:
        """Return the number for the next memory, without flags, or None if it needs a new thread."""
        slot = self.slot + 1 if turn == self.turn else ((self.slot >> LINE_BITS) + 1) << LINE_BITS
        if slot >= _SLOTS or not 0 <= hour_of(at) - (self.number >> SERIAL_BITS) < THREAD_HOURS:
            return None
        self.slot, self.turn = slot, turn
        return self.number << THREAD_SHIFT | slot << FLAG_BITS


def hour_of(at: int) -> int:
    hour = at // times.HOUR
    return 0 if hour < 0 else hour if hour < _LAST_HOUR else _LAST_HOUR


def threads_of_hour(at: int) -> tuple[int, int]:
    first = hour_of(at) << SERIAL_BITS
    return first, first + (1 << SERIAL_BITS) - 1


def numbers_between(since: int, until: int) -> tuple[int, int]:
    """Return the lowest and highest number that a memory of that time can have."""
    return max(0, hour_of(since) - THREAD_HOURS + 1) << HOUR_SHIFT, ((hour_of(until) + 1) << HOUR_SHIFT) - 1
