"""What the flight recorder adds to a turn, and how long its commands take among many runs.

The turns go through the plugin's own JavaScript, in Node, to the real recorder. What OpenClaw itself spends on calling
the hooks shows only on a gateway: `python tests/rig/isolation.py python -m benchmarks.recorder` measures that.
"""

import json
import random
import sys
import tempfile
import time
import uuid
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.sites import AGENT, SIZES, Site
from benchmarks.timing import STARTING, THROUGHLINE, Probe, Row, compared, duration, p95, ratio_row
from tests.forwarded import Conversation, memory_block
from tests.rig import Reply, wait_until
from tests.rig.plugin_host import NODE, PluginHost

RUNS = 2000  # three days of a turn every two minutes
TURNS = 60
TURNS_PER_SESSION = 20
TOOL_CALLS = 2
# OpenClaw 2026.9.6 gives its hook about this much with the full tool profile.
SYSTEM_WORDS, TOOLS, TOOLS_OFFERED, FIELDS_PER_TOOL = 4500, 51, 12, 40


class Turns:
    def __init__(self, seed):
        self._random = random.Random(seed)
        self._words = ["".join(self._random.choices("etaoinshrdlu", k=self._random.randint(2, 9))) for _ in range(3000)]
        self._tools = [self._tool(f"tool_{number}") for number in range(TOOLS)]
        listed = "".join(f"- tool_{number}\n" for number in range(TOOLS_OFFERED))
        self._system = f"## Tooling\n- tool_call\n{listed}## Rules\n{self._text(SYSTEM_WORDS)}"
        self._made = 0

    def next(self):
        if not self._made % TURNS_PER_SESSION:
            self._chat = Conversation(
                f"agent:{AGENT}:telegram:direct:{800000 + self._made}", sender=800000 + self._made
            )
            self._chat.system, self._chat.tools = self._system, self._tools
        self._made += 1
        self._chat.begin(self._text(30), memory_block(*(self._text(15) for _ in range(5))))
        for _ in range(TOOL_CALLS):
            self._chat.call("tool_0", {"path": self._text(1)}, self._text(300))
        return self._chat.end(self._text(80)).taken()

    def _text(self, words):
        return " ".join(self._random.choices(self._words, k=words))

    def _tool(self, name):
        fields = {self._text(1): {"type": "string", "description": self._text(8)} for _ in range(FIELDS_PER_TOOL)}
        return {"name": name, "description": self._text(60), "parameters": {"type": "object", "properties": fields}}


def measure(folder, size, seed):
    site, turns, runs = Site(folder, THROUGHLINE_RECORD_MEGABYTES="5000"), Turns(seed), int(RUNS * SIZES[size])
    if NODE:
        yield from _turns(site, turns)
    else:
        print("  node is not on PATH, so the time added to a turn is not measured", file=sys.stderr)
    with site.server("recorder") as send:
        for _ in range(runs - len(_files(site))):
            send(turns.next().encode(), answered=False)
    files = _files(site)
    assert len(files) == runs
    yield Row("a recorded run on disk", sum(path.stat().st_size for path in files) / runs / 1000, None, "kB")
    newest, other = (run["id"] for run in json.loads(site.output("runs", "list", "--limit", "2", "--json")))
    for name, arguments in {
        "runs list": ["list"],
        "runs list --failed, which reads every header": ["list", "--failed"],
        "runs show": ["show", newest],
        "runs diff": ["diff", other, newest],
    }.items():
        yield compared(Probe(name, partial(site.command, "runs", *arguments), rounds=11))
    search = partial(site.command, "forget", "--matching", "zebra crossing", "--json")
    yield compared(Probe("forget --matching, preview", search, rounds=1))


def _turns(site, turns):
    added, written, starts = [], [], []
    with site.in_this_process(), PluginHost([AGENT], [THROUGHLINE, "bridge"]) as host:
        for count in range(1, TURNS + 2):
            added.append(host.call(turns.next())["seconds"])
            began = time.perf_counter()
            wait_until(lambda count=count: len(_files(site)) == count, "the recording", interval=0.002)
            written.append(time.perf_counter() - began)
            starts.append(STARTING.once())
    # The gateway starts the child long before a turn, so the first does not count.
    yield ratio_row("recorder, time added to a turn, p95", p95(added[1:]), median(starts), "start", 0.5)
    yield ratio_row("recorder, end of turn until on disk, p95", p95(written[1:]), median(starts), "start", None)


def _files(site):
    return list(site.workspace.glob("recordings/*.run"))


def on_a_gateway(home, rounds=6, turns=5):
    """Switch the recorder on and off in turns, and time whole turns with two tool calls and an instant model."""
    from tests.e2e.conftest import OWNER
    from tests.e2e.conftest import Site as Gateway

    took = {("desk",): [], (): []}
    with Gateway(home, agents=["desk"], owner=OWNER) as gateway:
        gateway.set_up()
        for number in range(rounds):
            for agents, samples in took.items():
                _switch(gateway, agents)
                timed = [_timed_turn(gateway, f"agent:desk:s{number}-{len(agents)}") for _ in range(turns + 1)]
                samples += timed[1:]
    assert len(list(home.glob("memory/desk/recordings/*.run"))) >= rounds * turns
    on, off = map(median, took.values())
    detail = f"{duration(on)} against {duration(off)}, medians of {rounds * turns} turns"
    return Row("recorder, time added to a whole turn on a gateway", (on - off) * 1000, None, "ms", detail)


def _switch(gateway, agents):
    """This needs a release that reloads a plugin when its config changes."""

    def reloads():
        return gateway.log_file.read_text().count("hot reload applied (plugins.entries.throughline")

    path, before = gateway.state_dir / "openclaw.json", reloads()
    config = json.loads(path.read_text())
    config["plugins"]["entries"]["throughline"]["config"]["record"] = agents
    path.write_text(json.dumps(config, indent=2))
    wait_until(lambda: reloads() > before, "the plugin to reload")


def _timed_turn(gateway, key):
    calls = [Reply(tool="write", args={"path": f"{n}.txt", "content": str(uuid.uuid4())}) for n in range(TOOL_CALLS)]
    script = gateway.model.expect(*calls, "Done.", cue="Note it.")
    began = time.perf_counter()
    run = gateway.rpc.call("chat.send", sessionKey=key, message="Note it.", idempotencyKey=str(uuid.uuid4()))
    gateway.rpc.call("agent.wait", runId=run["runId"], timeoutMs=55_000)
    took = time.perf_counter() - began
    gateway.settle(script)
    return took


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(on_a_gateway(Path(scratch)))
