"""The records that pass between the stages. No I/O.

They are named tuples because a backfill makes millions, and every command pays for defining them.
A *party* is a person or group in hashed form, "channel:hash"; an Address is the same before hashing.
"""

from typing import Any, Literal, NamedTuple, get_args

Kind = Literal["chat", "cron", "heartbeat", "subagent"]
MemoryType = Literal["line", "action", "commitment", "note"]
KINDS: tuple[Kind, ...] = get_args(Kind)
MEMORY_TYPES: tuple[MemoryType, ...] = get_args(MemoryType)
Json = dict[str, Any]

# Stand-ins for a party where the transcript says only whether the sender was the owner.
THE_OWNER = "owner"
A_STRANGER = "stranger"


class Address(NamedTuple):
    channel: str
    id: str


class Place(NamedTuple):
    """What a session key says, with nothing readable left of who is in it."""

    conversation: str = ""  # hash of the key; empty if the key is unknown
    kind: Kind = "chat"
    party: str = ""  # the one person or group that the session is for
    group: bool = False
    main: bool = False
    job: str = ""


class Turn(NamedTuple):
    """What prompted the agent, and who was listening."""

    at: int
    kind: Kind
    spoken: bool  # replies go to the session's own chat
    sender: Address | None = None
    room: Address | None = None
    by_owner: bool | None = None
    job: str = ""
    job_name: str = ""
    reports_to: Address | None = None
    subagent: str = ""  # session key of the subagent whose result this turn passes on
    untrusted: bool = False  # the prompt itself came from outside, as a webhook's does


class Reply(NamedTuple):
    turn: Turn
    at: int
    text: str
    role: Literal["final", "narration", "unsent", "mirror"]
    tainted: bool = False


class Call(NamedTuple):
    """A tool call with its result, out of any wrapper."""

    turn: Turn
    at: int
    place: str  # where in its message the call stands
    tool: str
    arguments: Json
    result: Json


class Origin(NamedTuple):
    """Where a memory was made. Shared by the memories of one speaker and kind in a session."""

    session: str
    kind: Kind
    conversation: str = ""
    channel: str = ""
    said_to: str = ""  # parties, separated by spaces; none means the owner alone
    group: bool = False
    main: bool = False
    sender: str = ""
    job: str = ""
    job_name: str = ""


class Memory(NamedTuple):
    id: str
    type: MemoryType
    at: int
    text: str
    origin: Origin
    turn: int  # when its turn began
    delivered_to: str = ""  # parties, separated by spaces
    web: bool = False
    mirror: bool = False
    detail: Json | None = None  # the fields that only this type has

    @property
    def facts(self) -> Json:
        """The detail, to read from whether or not there is any."""
        return self.detail or {}

    @classmethod
    def from_row(cls, row: list[Any]) -> "Memory":
        """Undo its encoding as a JSON array."""
        return cls._make([*row[:4], Origin(*row[4]), *row[5:]])


class Identity(NamedTuple):
    """A reader as a host names them, before hashing."""

    session_key: str | None
    sender: str | None = None  # CHANNEL:ID
    kind: Kind | None = None  # of the turn, where a job or heartbeat runs in another's session
    job: str = ""
    chat: str | None = None  # the channel's id of the chat, where groups share the main session

    @classmethod
    def of(cls, session_key: str | None, sender: str | None) -> "Identity | None":
        """None stands for the operator."""
        return None if session_key is None and sender is None else cls(session_key, sender)


class Reader(NamedTuple):
    """Whoever will read an answer: the session that it goes to, and the sender of the turn if known."""

    place: Place
    sender: str = ""
    operator: bool = False


class View(NamedTuple):
    """What a reader may see: memories with a label in `own`, or with a label in every set of `each_of`.

    An empty `each_of` sets no condition, so the default view is everything.
    """

    own: frozenset[str] = frozenset()
    each_of: tuple[frozenset[str], ...] = ()
    why: str = ""  # for a reader who gets less than they might expect
