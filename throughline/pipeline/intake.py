"""What the sessions of one agent share during a run, and the way their memories reach the inbox."""

from collections.abc import Callable
from functools import lru_cache

from throughline import session_keys
from throughline.access import Task
from throughline.config import Settings
from throughline.distill.distiller import Distiller, Toolkit
from throughline.distill.labelled import looks_random
from throughline.distill.outcomes import reports_of
from throughline.distill.overheard import Overheard
from throughline.distill.rules import user_rule_files
from throughline.distill.secrets import Masker
from throughline.files import read_bytes
from throughline.hashing import Hasher
from throughline.model import A_STRANGER, Call, Memory, Place, Reader
from throughline.pipeline.cursors import Cursor
from throughline.pipeline.deliveries import Deliveries
from throughline.pipeline.inbox import Inbox
from throughline.pipeline.reports import SessionReport
from throughline.pipeline.roster import RosterFile
from throughline.sources.gateway_state import GatewayState
from throughline.sources.installation import Installation
from throughline.sources.transcript import Transcript
from throughline.workspace import Workspace

_BATCH = 5_000
_MAX_HELD = 50_000


class Intake:
    def __init__(
        self, workspace: Workspace, agent: str, installation: Installation | None, settings: Settings, dry_run: bool
    ) -> None:
        self._workspace, self._agent, self._installation = workspace, agent, installation
        self._toolkit, self.dry_run = toolkit_for(settings.config_dir), dry_run
        self._zone = workspace.zone(settings)
        self._hasher = workspace.hasher if workspace.exists else Hasher(b"dry run")
        self._gateway = GatewayState(installation.state_dir) if installation else None
        self.roster = RosterFile(workspace)
        self._main_key = installation.main_key if installation else self.roster.roster.main_key
        self.deliveries = Deliveries(installation, self._gateway, agent)
        self._memories: list[Memory] = []
        self._mirrors: list[Memory] = []
        self._mask_mirror, self._mask_any = Masker(), Masker()
        self.on_batch: Callable[[], None] = _nothing

    def placed(self, transcript: Transcript, cursor: Cursor) -> Cursor:
        """Look the session up. An archive that the index has forgotten keeps what its cursor knows."""
        listing = transcript.listing()
        cursor = cursor._replace(session=listing.session or cursor.session)
        place = self._place(listing.key)
        if not place.conversation:
            return cursor
        if listing.operator and not place.party:
            self.roster.operator_chats[place.conversation] = None
        if listing.spawned_by:
            parent = self._place(listing.spawned_by)
            if parent.party or session_keys.split(listing.spawned_by)[0] == self._agent:
                self.roster.subagents.setdefault(place.conversation, Task(Reader(parent)))
        return cursor._replace(place=place, skipped=self._toolkit.rules.why_skipped(listing.key))

    def new_overheard(self) -> Overheard:
        return Overheard(self._toolkit.rules, self._toolkit.secrets)

    def new_distiller(self, report: SessionReport, place: Place, overheard: Overheard) -> Distiller:
        return Distiller(
            self._toolkit,
            self._hasher,
            self._zone,
            self._agent,
            report.session,
            place,
            overheard,
            self._asker_of,
            report.dropped,
        )

    def note_spawn(self, call: Call, distiller: Distiller) -> None:
        """In the main session, only the turn that started a subagent tells whose it is."""
        origin = distiller.origin(call.turn, False)
        party = origin.said_to.partition(" ")[0].replace(A_STRANGER, "")
        place = distiller.place._replace(kind=origin.kind, job=origin.job)
        creator = (
            Reader(place._replace(party=party, group=True))
            if origin.group and party
            else Reader(place, party if place.main else origin.sender)
        )
        for report in reports_of(call.result):
            if child := report.get("childSessionKey"):
                self.roster.subagents[self._place(str(child)).conversation] = Task(creator)

    def share(self, overheard: Overheard) -> None:
        """A job's reply is mirrored in another session, and a subagent's is repeated in its parent's.

        Outside a mirror, a plain word or number that is a secret in one session means something else.
        """
        self._mask_mirror.learn(overheard.mask.secrets)
        self._mask_mirror.emails |= overheard.mask.emails
        self._mask_any.learn(list(filter(looks_random, overheard.mask.secrets)))

    def add(self, memories: list[Memory]) -> None:
        (self._mirrors if memories[0].mirror else self._memories).extend(memories)
        if len(self._memories) >= _BATCH:
            self.flush(mirrors=len(self._mirrors) >= _MAX_HELD)
            self.on_batch()

    @property
    def mirrors_held(self) -> int:
        """Mirrors wait until the sessions that they repeat have been read, and their secrets are known."""
        return len(self._mirrors)

    def masked(self, memory: Memory) -> Memory:
        text = (self._mask_mirror if memory.mirror else self._mask_any)(memory.text)
        return memory if text is memory.text else memory._replace(text=text)

    def masked_report(self, report: SessionReport) -> SessionReport:
        report.kept = list(map(self.masked, report.kept))
        report.noise = [(reason, self._mask_mirror(text)) for reason, text in report.noise]
        return report

    def flush(self, *, mirrors: bool = True) -> None:
        """Make the memories durable. Cursors may move only after this, and once the roster is saved."""
        if mirrors:
            self._memories += self._mirrors
            self._mirrors = []
        for start in range(0, len(self._memories), _BATCH):
            Inbox(self._workspace).put(list(map(self.masked, self._memories[start : start + _BATCH])))
        self._memories = []

    def refresh_roster(self) -> None:
        if self._installation and self._gateway:
            self.roster.refresh(self._installation, self._gateway, self._workspace)

    def close(self) -> None:
        self.on_batch = _nothing  # it refers back here, and a resident process collects such cycles only rarely
        if self._gateway:
            self._gateway.close()

    def _place(self, key: str) -> Place:
        return session_keys.place_of(key, self._main_key, self._hasher)

    def _asker_of(self, subagent: str) -> str:
        task = self.roster.subagents.get(self._place(subagent).conversation)
        return task.creator.sender if task and task.creator and not task.creator.place.group else ""


def _nothing() -> None:
    pass


def toolkit_for(config_dir: str) -> Toolkit:
    """Load the rules once for all agents, and again in a long-lived process when the user's have changed."""
    return _toolkit(config_dir, tuple((path, read_bytes(path)) for path in user_rule_files(config_dir)))


@lru_cache(maxsize=1)
def _toolkit(config_dir: str, user_rules: object) -> Toolkit:
    return Toolkit(config_dir)
