"""Random conversations, deliveries and policies, against a plain model of the table in docs/privacy.md."""

import json
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.conftest import isolated_cli
from tests.states import State

PEOPLE, GROUPS = ["1", "2", "3"], ["-1008", "-1009"]
person, anyone = st.sampled_from(PEOPLE), st.sampled_from(PEOPLE + GROUPS)


@dataclass
class World:
    owner: str | None
    shared_main: bool
    linked: bool  # persons 2 and 3 are one
    shared_job: str | None  # with whom job j0 is shared
    jobs: list  # of (creator or None, target or None)
    events: list
    heard: dict = field(default_factory=dict)  # marker -> (audience, job)

    def is_owner(self, who):
        return self.owner in self.same(who)

    def same(self, who):
        return {"2", "3"} if self.linked and who in ("2", "3") else {who}

    def chat_sees(self, who, marker, in_main):
        audience, job = self.heard[marker]
        shared = job == 0 and (self.shared_job == "everyone" or self.shared_job in self.same(who))
        return (self.is_owner(who) and not in_main) or bool(audience & self.same(who)) or shared

    def job_sees(self, job, marker):
        return self.heard[marker][1] == job or all(self.chat_sees(who, marker, False) for who in self.jobs[job] if who)


worlds = st.builds(
    World,
    st.none() | person,
    st.booleans(),
    st.booleans(),
    st.none() | st.just("everyone") | anyone,
    st.lists(st.tuples(st.none() | anyone, st.none() | anyone), min_size=2, max_size=2),
    st.lists(
        st.tuples(st.just("chat"), anyone, person) | st.tuples(st.just("job"), st.integers(0, 1), st.booleans()),
        min_size=3,
        max_size=8,
    ),
)


def key_of(who):
    return f"telegram:{'group' if who in GROUPS else 'direct'}:{who}"


def play(cli, world):
    state = State(cli.home / ".openclaw", "sqlite")
    state.configure({
        "commands": {"ownerAllowFrom": [f"telegram:{world.owner}"] if world.owner else []},
        "session": {"dmScope": "main" if world.shared_main else "per-channel-peer"},
        "channels": {"telegram": {"dmPolicy": "open"}},
    })  # fmt: skip
    policy = "[links]\nboth = ['telegram:2', 'telegram:3']\n" * world.linked
    if reader := world.shared_job:
        policy += f"[[share]]\njobs = ['j0']\nwith = ['{'telegram:' * (reader != 'everyone')}{reader}']"
    cli.write_config("access.toml", policy)
    for number, (creator, target) in enumerate(world.jobs):
        delivery = {"mode": "announce", "channel": "telegram", "to": target} if target else {"mode": "none"}
        state.job(f"j{number}", delivery=delivery, owner={"sessionKey": creator and key_of(creator)})
    sessions = {}
    for number, (kind, first, second) in enumerate(world.events):
        state.clock += 10_000
        text = f"I'll file parcel m{number}x today."
        if kind == "chat":
            key = "main" if world.shared_main and first in PEOPLE else key_of(first)
            session = sessions[key] = sessions.get(key) or state.session(key)
            session.user(sender=second if first in GROUPS else first, group=first if first in GROUPS else None)
            session.call("write", {"path": f"a{number}x"}).reply(text)
            world.heard[f"m{number}x"] = world.heard[f"a{number}x"] = ({first}, None)
        else:
            session = state.session(f"cron:j{first}:run:{number}").user(f"[cron:j{first} Job] Go.")
            target = world.jobs[first][1]
            state.log_run(
                f"j{first}", session.call("write", {"path": f"a{number}x"}).reply(text), to=target, delivered=second
            )
            world.heard[f"m{number}x"] = ({target} if second else set(), first)
            world.heard[f"a{number}x"] = (set(), first)
    cli("run")
    cli("consolidate")


def check(cli, world, reader, sees, own_lines):
    def markers(*command):
        output = json.dumps(cli.json(*command, *reader))
        return {marker for marker in world.heard if marker in output}

    visible = set(filter(sees, world.heard))
    lines = {marker for marker in visible if marker[0] == "m"}
    assert markers("recall", "parcel write", "--limit", 99) == visible
    assert markers("recall", "what happened in the last 3 days?", "--limit", 99) == lines
    assert markers("actions") == visible - lines
    assert markers("commitments") == lines
    assert lines - own_lines <= markers("recent", "--since", "1d", "--budget", 9999) <= lines


@settings(max_examples=30)
@given(worlds)
def test_no_leak_and_no_missing_line_through_any_command(world):
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as monkeypatch:
        cli = isolated_cli(Path(home), monkeypatch)
        play(cli, world)
        chats = {f"m{number}x": first for number, (kind, first, _) in enumerate(world.events) if kind == "chat"}
        for who in PEOPLE + GROUPS:
            in_main = world.shared_main and who in PEOPLE
            sender = who if who in PEOPLE else world.owner or "1"
            reader = ("--as", f"agent:main:{'main' if in_main else key_of(who)}", "--sender", f"telegram:{sender}")
            here = {marker for marker, chat in chats.items() if chat == who or (in_main and chat in PEOPLE)}
            check(
                cli, world, reader, lambda marker, who=who, in_main=in_main: world.chat_sees(who, marker, in_main), here
            )
        for job in range(2):
            here = {marker for marker, (_, of) in world.heard.items() if of == job}
            check(
                cli,
                world,
                ("--as", f"agent:main:cron:j{job}"),
                lambda marker, job=job: world.job_sees(job, marker),
                here,
            )
