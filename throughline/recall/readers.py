"""Turn a session key and a sender into a reader, and the view that they have of each agent's memory."""

import os
from contextlib import closing

from throughline import access, addresses, session_keys
from throughline.config import Settings
from throughline.errors import UsageError
from throughline.hashing import Hasher
from throughline.model import THE_OWNER, Identity, Origin, Reader, View
from throughline.pipeline.roster import RosterFile, voice_of
from throughline.policy import Policy, load_policy
from throughline.sources.gateway_state import GatewayState
from throughline.sources.installation import Installation
from throughline.sources.people import read_roster
from throughline.workspace import Workspace, workspaces_in


class Caller:
    """Whoever reads in a session. People are hashed under each workspace's own key, so each is asked in turn."""

    def __init__(self, settings: Settings, named: Workspace, identity: Identity) -> None:
        session_key, sender, *_ = self._identity = identity
        self._settings, self._policy = settings, load_policy(settings.config_dir)
        self._sender = addresses.person(sender, "the sender") if sender is not None else None
        if session_key is None and self._sender:
            session_key = f"{self._sender.channel}:direct:{self._sender.id}"
        agent, self._key = session_keys.split(session_key or "")
        if not self._key:
            raise UsageError(f"{session_key!r} is no session key: give one such as agent:{named.agent}:main")
        self._named, self.agent = named, agent or named.agent
        self._home = self._workspace_of(self.agent)
        self._saved = RosterFile(self._home or named)
        roster = _current_roster(self._home or named, self._saved, self._policy)
        self._main_key, self._groups_share_main = roster.main_key, roster.groups_share_main
        self._reader = self._as_known_to(self._home or named)
        self._view = access.view_for(self._reader, roster) if self._home else access.NOTHING

    def views(self) -> list[tuple[Workspace, View]]:
        """Return the named workspace first, then, if it is the caller's own, those that a scope group opens."""
        if self._named is not self._home:
            return [(self._named, self._view_of_other(self._named))]
        others = map(self._workspace_of, self._policy.companions(self.agent))
        return [(self._named, self._view), *((other, self._view_of_other(other)) for other in others if other)]

    def origin(self) -> Origin:
        """Where something that the caller stores belongs. Its audience is the caller's chat, as a reply's would be."""
        if self._named is not self._home:
            raise UsageError(f"agent {self.agent} cannot write to the memory of {self._named.agent}: use its own")
        place, sender, _ = self._reader
        parties = [place.party] if place.group else [place.party, sender]
        said_to = " ".join(dict.fromkeys(filter(None, parties))) if place.kind == "chat" else ""
        channel = (place.party or sender).partition(":")[0]
        return Origin("", place.kind, place.conversation, channel, said_to, place.group, place.main, sender, place.job)

    def last_spoke(self) -> tuple[int | None, frozenset[str]]:
        """Return when the agent last answered here, and the label of what was said here."""
        place, sender, _ = self._reader
        here = access.history_label(place.kind, place.conversation, place.job)
        voices = [here]
        if place.main and self._view.each_of:
            owner = any(f"person:{THE_OWNER}" in labels for labels in self._view.each_of)
            voices = [voice_of(here, party) for party in (sender, *[THE_OWNER] * owner)]
        return max(filter(None, map(self._saved.last_spoke.get, voices)), default=None), frozenset([here])

    def _view_of_other(self, other: Workspace) -> View:
        shared = self._policy.scope(self.agent, other.agent)
        if shared is None:
            return access.NOTHING._replace(why=f"no scope group lets {self.agent} read the memory of {other.agent}")
        roster = _current_roster(other, RosterFile(other), self._policy)
        return access.view_across(
            self._view, self._as_known_to(other), roster, access.with_named_jobs(shared, roster, other.hasher)
        )

    def _as_known_to(self, workspace: Workspace) -> Reader:
        hasher = workspace.hasher
        place, sender = session_keys.place_of(self._key, self._main_key, hasher), self._sender
        _, _, kind, job, chat = self._identity
        if kind and place.kind == "chat":
            place = place._replace(kind=kind, job=job)
        elif place.main and sender and chat is not None and self._groups_share_main:
            room = addresses.exact(sender.channel, chat)
            place = place if room == sender else place._replace(party=hasher.party(room), group=True)
        return Reader(place, hasher.party(sender))

    def _workspace_of(self, agent: str) -> Workspace | None:
        if agent == self._named.agent:
            return self._named
        nearby = (
            found
            for folder in (os.path.dirname(self._named.path), self._settings.home)
            for found in workspaces_in(folder, self._settings)
        )
        state_dir = self._named.manifest.get("state_dir")
        return next((w for w in nearby if (w.agent, w.manifest.get("state_dir")) == (agent, state_dir)), None)


def roster_of(workspace: Workspace, settings: Settings) -> access.Roster:
    return _current_roster(workspace, RosterFile(workspace), load_policy(settings.config_dir))


def _current_roster(workspace: Workspace, saved: RosterFile, policy: Policy) -> access.Roster:
    """Ask OpenClaw's config if it is within reach, so that a change applies before the next capture."""
    if os.access(workspace.manifest.get("config", ""), os.R_OK) and (
        installation := Installation.recorded_in(workspace)
    ):
        with closing(GatewayState(installation.state_dir)) as state:
            saved.refresh(installation, state, workspace)
    # Without the file nothing shows who has written to the agent, so anyone may have.
    roster = saved.roster if saved.exists else saved.roster._replace(open_to_others=True)
    return policy.applied_to(roster, workspace.agent, workspace.hasher)


def standing_of(settings: Settings, installation: Installation, workspace: Workspace, agent: str) -> access.Standing:
    """Writes nothing, and needs no workspace yet."""
    hasher = workspace.hasher if workspace.exists else Hasher(b"unsaved")
    with closing(GatewayState(installation.state_dir)) as state:
        roster = read_roster(installation, state, agent, hasher)._replace(speakers=RosterFile(workspace).speakers)
    return access.standing(load_policy(settings.config_dir).applied_to(roster, agent, hasher))
